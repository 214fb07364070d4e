apiVersion: v2
name: kubebus
description: Kubernetes controllers as independent Python microservices on NATS
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
