"""Models, one a file, and their registry."""
