"""The one trainer, its losses and metrics, and what is estimated before it starts."""
