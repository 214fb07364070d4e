"""Which replica of a service works on which shard."""
