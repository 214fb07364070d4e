"""Stands in for kubelets in the local cluster. It runs no container."""
