"""Multi-label tagging with LD-GCN."""
