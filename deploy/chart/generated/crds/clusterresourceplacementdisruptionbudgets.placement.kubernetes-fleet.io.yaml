# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterresourceplacementdisruptionbudgets.placement.kubernetes-fleet.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: placement.kubernetes-fleet.io
  scope: Cluster
  names:
    kind: ClusterResourcePlacementDisruptionBudget
    listKind: ClusterResourcePlacementDisruptionBudgetList
    plural: clusterresourceplacementdisruptionbudgets
    singular: clusterresourceplacementdisruptionbudget
    shortNames:
    - crpdb
    categories:
    - fleet
    - fleet-placement
  versions:
  - name: v1beta1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        description: Limits the evictions of the ClusterResourcePlacement that has the same name.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: 'One limit: a count, or a percentage of numberOfClusters that is rounded up.'
            properties:
              maxUnavailable:
                x-kubernetes-int-or-string: true
                description: How many clusters may be unavailable.
                pattern: ^(100|[0-9]{1,2})%$
                minimum: 0
              minAvailable:
                x-kubernetes-int-or-string: true
                description: How many clusters must stay available.
                pattern: ^(100|[0-9]{1,2})%$
                minimum: 0
            x-kubernetes-validations:
            - rule: '!has(self.maxUnavailable) || !has(self.minAvailable)'
              message: give maxUnavailable or minAvailable, not both
        required:
        - spec
    additionalPrinterColumns:
    - name: MIN-AVAILABLE
      jsonPath: .spec.minAvailable
      type: string
    - name: MAX-UNAVAILABLE
      jsonPath: .spec.maxUnavailable
      type: string
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
  - name: v1alpha1
    served: true
    storage: false
    schema:
      openAPIV3Schema:
        type: object
        description: Limits the evictions of the ClusterResourcePlacement that has the same name.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: 'One limit: a count, or a percentage of numberOfClusters that is rounded up.'
            properties:
              maxUnavailable:
                x-kubernetes-int-or-string: true
                description: How many clusters may be unavailable.
                pattern: ^(100|[0-9]{1,2})%$
                minimum: 0
              minAvailable:
                x-kubernetes-int-or-string: true
                description: How many clusters must stay available.
                pattern: ^(100|[0-9]{1,2})%$
                minimum: 0
            x-kubernetes-validations:
            - rule: '!has(self.maxUnavailable) || !has(self.minAvailable)'
              message: give maxUnavailable or minAvailable, not both
        required:
        - spec
    additionalPrinterColumns:
    - name: MIN-AVAILABLE
      jsonPath: .spec.minAvailable
      type: string
    - name: MAX-UNAVAILABLE
      jsonPath: .spec.maxUnavailable
      type: string
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
