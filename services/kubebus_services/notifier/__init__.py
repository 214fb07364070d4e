"""The `notifier` service, which posts status changes as StatusSubscriptions ask."""
