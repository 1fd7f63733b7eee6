"""How accurate a map is: drawing a sample to label, and comparing the map with reference data."""
