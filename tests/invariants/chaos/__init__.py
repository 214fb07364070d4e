"""The fault suite: edits objects at random while it injects faults, then checks the history.

`testbed` starts the servers and replicas, `faults` and `overload` disturb them in the order that
`schedule` gives, and `runner` runs one seed. Each API under test is a `Workload`. CollaSet's is in
`collasets`, `editor` and `checker`.
"""
