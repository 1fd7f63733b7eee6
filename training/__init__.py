"""Labelled data sets, the one training loop, and metrics."""
