"""`kubebus rollout`: what `kubectl rollout` does for a Deployment, for a CollaSet."""
