"""The `kubebus` command."""
