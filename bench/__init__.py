"""Benchmarks. Each starts a local cluster of its own and prints what it measured."""
