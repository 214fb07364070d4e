"""Agents: one process for each node or member, which talks to controllers over the bus."""
