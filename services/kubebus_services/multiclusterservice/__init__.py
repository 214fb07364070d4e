"""Karmada's MultiClusterService: one Service, with endpoints from several clusters."""
