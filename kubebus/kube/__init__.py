"""The Kubernetes API. No other package imports `kubernetes`."""
