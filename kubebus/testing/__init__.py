"""Helpers for testing controllers against a real API server and a real NATS."""

from kubebus.testing.cluster import Cluster
from kubebus.testing.crashes import crash_after_every_write
from kubebus.testing.waiting import eventually

__all__ = ["Cluster", "crash_after_every_write", "eventually"]
