"""The local cluster: a real control plane and a real NATS, as processes on loopback."""
