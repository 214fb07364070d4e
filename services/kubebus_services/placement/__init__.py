"""Fleet's placement API, as the services `placement` and `staged-update`.

`service` declares the first, which starts at `reconciler`. `staged` is the second. The two share
only the objects on the hub, and the modules that read snapshots and pin overrides.
"""
