"""Changing a graph file: edits by name, validated and saved together."""
