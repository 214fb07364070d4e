apiVersion: submarine.apache.org/v1
kind: Submarine
metadata:
  name: lab
spec:
  version: "0.8.0"
  server:
    replicas: 2
    env:
      - name: TZ
        value: UTC
  database:
    storageSize: 2Gi
  tensorboard:
    enabled: true
    storageSize: 5Gi
  mlflow:
    enabled: false
    storageSize: 5Gi
  minio:
    enabled: true
    storageSize: 20Gi
