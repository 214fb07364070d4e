"""The controllers that the benchmarks run, on kubebus and on kopf."""
