"""Prints the ClusterRoles that Submarines are bound to, for `kubectl apply -f -`."""

import json

from kubebus_services.submarine.roles import CLUSTER_ROLES

print(json.dumps({"apiVersion": "v1", "kind": "List", "items": CLUSTER_ROLES}, indent=2))
