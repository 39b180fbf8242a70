"""Physical models of the built-in plants."""
