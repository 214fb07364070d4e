"""The hub's side: it follows each member's health, and alone delivers Work."""
