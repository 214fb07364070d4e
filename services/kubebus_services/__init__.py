"""The built-in controllers, one package each."""
