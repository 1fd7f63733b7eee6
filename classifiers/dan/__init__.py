"""The Deep Alignment Network, and its fusion with the text evidence."""
