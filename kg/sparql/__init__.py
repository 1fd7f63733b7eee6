"""Read-only SPARQL queries."""
