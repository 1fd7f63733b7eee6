"""Facts that a graph seems to lack, each with the evidence for it."""
