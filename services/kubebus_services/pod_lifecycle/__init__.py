"""PodOpsLifecycle: takes a pod out of service before an operation, and back in after."""
