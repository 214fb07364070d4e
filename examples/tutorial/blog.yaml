apiVersion: v1
kind: ConfigMap
metadata:
  name: dark
data:
  color: black
---
apiVersion: example.dev/v1
kind: Site
metadata:
  name: blog
spec:
  theme: dark
  replicas: 2
