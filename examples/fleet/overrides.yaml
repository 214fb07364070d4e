# A hostname for each member, and more replicas in production. See docs/overrides.md.
apiVersion: v1
kind: Namespace
metadata:
  name: blog
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: blog
  name: site
data:
  hostname: blog.example.com
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: blog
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
# Overrides go before the placement, so that no member gets an object without them.
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ResourceOverride
metadata:
  namespace: blog
  name: hostname
spec:
  resourceSelectors:
    - {group: "", version: v1, kind: ConfigMap, name: site}
  policy:
    overrideRules:
      - clusterSelector:
          clusterSelectorTerms: []  # every cluster
        jsonPatchOverrides:
          - op: replace
            path: /data/hostname
            value: ${MEMBER-CLUSTER-NAME}.${MEMBER-CLUSTER-LABEL-KEY-env}.example.com
---
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ResourceOverride
metadata:
  namespace: blog
  name: size
spec:
  resourceSelectors:
    - {group: apps, version: v1, kind: Deployment, name: web}
  policy:
    overrideRules:
      - clusterSelector:
          clusterSelectorTerms:
            - labelSelector:
                matchLabels: {env: prod}
        jsonPatchOverrides:
          - {op: replace, path: /spec/replicas, value: 3}
---
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ClusterResourcePlacement
metadata:
  name: blog
spec:
  resourceSelectors:
    - {group: "", version: v1, kind: Namespace, name: blog}
  policy:
    affinity:
      clusterAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          clusterSelectorTerms:
            - labelSelector:
                matchExpressions: [{key: env, operator: Exists}]
