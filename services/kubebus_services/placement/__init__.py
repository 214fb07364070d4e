"""Places resources of the hub on member clusters, as Fleet's ClusterResourcePlacement asks."""
