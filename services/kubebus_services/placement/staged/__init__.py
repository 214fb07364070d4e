"""The `staged-update` service, and `kubebus approve`."""
