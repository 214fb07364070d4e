"""Generates typed kinds: `schemas` finds their OpenAPI schemas, and `classes` writes the source."""
