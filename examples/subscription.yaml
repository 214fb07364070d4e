apiVersion: kubebus.dev/v1alpha1
kind: StatusSubscription
metadata: {name: outages, namespace: prod}
spec:
  resources: [collasets.apps.kusionstack.io]
  conditions: [Available, Progressing]
  sink: {url: "https://hooks.example.com/x"}
