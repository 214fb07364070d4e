"""The limits on a message. Each is above what an object that Kubernetes accepts can need."""

MAX_MESSAGE_BYTES = 16 << 20
"""With all of its chunks. etcd stores 1.5 MiB, and JSON can take six bytes for each of those."""
MAX_MESSAGE_DEPTH = 450
"""The levels of nesting. Deeper values are cut from an object as it is read from the API server."""
MAX_CHUNKS = 4096
"""Of one report, signal or order."""
