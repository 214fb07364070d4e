"""Built-in kinds with all of their fields, in a module for each API group and version.

This package imports none of them, so a service loads only the groups that it uses. The kinds in
`kubebus_schemas.kinds` have few fields, and are cheaper to cache.
"""
