# A placement on one member, which may move to another. See docs/draining.md.
apiVersion: v1
kind: Namespace
metadata:
  name: wiki
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: wiki
  name: web
spec:
  replicas: 1
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: nginx:1.27
---
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ClusterResourcePlacement
metadata:
  name: wiki
spec:
  resourceSelectors:
    - {group: "", version: v1, kind: Namespace, name: wiki}
  policy:
    placementType: PickN
    numberOfClusters: 1
    affinity:
      clusterAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          clusterSelectorTerms:
            - labelSelector:
                matchExpressions: [{key: env, operator: Exists}]
---
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ClusterResourcePlacementDisruptionBudget
metadata:
  name: wiki  # that of the placement
spec:
  maxUnavailable: 1
