"""Overrides: their snapshots, which of them a binding pins, and how they change a manifest."""
