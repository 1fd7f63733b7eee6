"""Distilling a small, fast student with DKD."""
