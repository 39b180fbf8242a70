"""What has changed since a model's training rows."""
