"""Measuring any classifier or tagger on labelled images."""
