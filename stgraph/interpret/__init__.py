"""What a model learned: adjacency, lags and influence."""
