# For the hub of `kubebus up --members 2`. The pods are in multiclusterservice-pods.yaml.
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector:
    app: shop
  ports:
    - port: 80
      targetPort: 8080
---
apiVersion: networking.karmada.io/v1alpha1
kind: MultiClusterService
metadata:
  name: shop
spec:
  types: [CrossCluster]
  providerClusters:
    - name: member-1
  consumerClusters:
    - name: member-2
