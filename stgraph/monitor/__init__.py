"""Watching a plant: repaired readings, alarms and their suspects."""
