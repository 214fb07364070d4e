"""The reading side of mirrors: a cache of one view that includes our own writes."""
