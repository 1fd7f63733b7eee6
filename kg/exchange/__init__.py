"""Importing and exporting other formats."""
