# A new image, and the run that rolls it out. It follows staged-update.yaml.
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
          image: nginx:1.28
---
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ClusterStagedUpdateRun
metadata:
  name: news-2
spec:
  placementName: news
  stagedRolloutStrategyName: canary-first
  state: Run
