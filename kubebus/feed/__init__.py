"""The reading side of the status feed."""
