"""Turtle files that can be edited without losing their comments or layout."""
