"""Backtests, benchmarks and significance."""
