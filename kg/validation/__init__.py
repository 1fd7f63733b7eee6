"""Finding what is wrong with a graph."""
