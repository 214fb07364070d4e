"""Types and pure functions that every part of kubebus agrees on. Nothing here does I/O."""
