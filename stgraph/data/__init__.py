"""Files to Recording to GraphBatch."""
