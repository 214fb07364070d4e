"""Decides which replica of a service works on which shard.

- `lease_state`: the lease's rules and its state machine. Start here. A lease is lost in
  `LeaseMachine.state` (it expires) and in `LeaseMachine.heartbeat_rejected` (it was evicted).
- `shards`: which shards a replica claims, drains and releases. `assignment` computes the split.
- `peers`: the other replicas' heartbeats, and which replicas have been silent for too long.
- `standby`: when a replica that cannot serve leaves the shards to its peers.
- `heartbeat`, `presence` and `lease`: the NATS requests that drive all of the above, which does no
  I/O. `heartbeat` runs on a thread of its own.
  `Lease._notify_holder` stops the work when a lease is lost, and `Lease.guard` refuses its writes.
- `leader_election`: a lease on a single shard, for the gateway.
- `inspection`: what `kubebus ps` and `kubebus describe` show.
"""
