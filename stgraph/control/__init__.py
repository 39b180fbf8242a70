"""Advice on setpoints."""
