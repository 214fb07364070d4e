# For member-1, the provider in multiclusterservice.yaml.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 2
  selector:
    matchLabels:
      app: shop
  template:
    metadata:
      labels:
        app: shop
    spec:
      containers:
        - name: main
          image: nginxinc/nginx-unprivileged:1.27
          ports:
            - containerPort: 8080
