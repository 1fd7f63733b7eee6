"""The files that a map is written to. `formats` lists them."""
