"""KubeEdge Sedna: joint inference, federated learning, and the agent on each node."""
