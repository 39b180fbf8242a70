"""Advice on setpoints."""

CAUTION = 0.03  # the optimiser's default cost of moving; here so that the command's help needs no heavy import
