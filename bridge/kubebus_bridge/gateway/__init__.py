"""The gateway: lets clients in other NATS accounts read what their passes cover."""
