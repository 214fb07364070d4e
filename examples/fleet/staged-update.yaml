# A canary, an approval, and then production. See docs/staged-updates.md.
apiVersion: v1
kind: Namespace
metadata:
  name: news
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: news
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
  name: news
spec:
  resourceSelectors:
    - {group: "", version: v1, kind: Namespace, name: news}
  policy:
    affinity:
      clusterAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          clusterSelectorTerms:
            - labelSelector:
                matchExpressions: [{key: env, operator: Exists}]
  strategy:
    type: External
---
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ClusterStagedUpdateStrategy
metadata:
  name: canary-first
spec:
  stages:
    - name: canary
      labelSelector:
        matchLabels: {env: canary}
      afterStageTasks:
        - type: Approval
    - name: prod
      labelSelector:
        matchLabels: {env: prod}
      maxConcurrency: 25%
---
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ClusterStagedUpdateRun
metadata:
  name: news-1
spec:
  placementName: news
  stagedRolloutStrategyName: canary-first
  state: Run
