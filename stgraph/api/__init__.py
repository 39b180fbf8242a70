"""The public Python names, which tie the parts together."""
