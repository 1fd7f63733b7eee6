"""The rskg command. Each command imports the library inside its function, so that --help is quick."""
