apiVersion: submarine.k8s.io/v1alpha1
kind: Submarine
metadata:
  name: lab
spec:
  version: "0.6.0"
  server:
    replicas: 2
  database:
    storageSize: 2Gi
  storage:
    storageType: host
    hostPath: /tmp/submarine/lab
