"""Maps that label every pixel. docs/pixel-maps.md explains the method, and `job.py` runs its steps."""
