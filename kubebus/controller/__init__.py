"""The runtime that turns a reconciler into a sharded service."""
