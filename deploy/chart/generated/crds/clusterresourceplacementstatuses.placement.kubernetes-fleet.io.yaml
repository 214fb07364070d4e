# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterresourceplacementstatuses.placement.kubernetes-fleet.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: placement.kubernetes-fleet.io
  scope: Namespaced
  names:
    kind: ClusterResourcePlacementStatus
    listKind: ClusterResourcePlacementStatusList
    plural: clusterresourceplacementstatuses
    singular: clusterresourceplacementstatus
    shortNames:
    - crps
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
        description: A copy of a placement's status, for those who may read only the namespace that it
          places.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          sourceStatus:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            description: The status, without differing values.
          lastUpdatedTime:
            type: string
            format: date-time
            description: When it was copied.
    additionalPrinterColumns:
    - name: INDEX
      jsonPath: .sourceStatus.observedResourceIndex
      type: string
    - name: UPDATED
      jsonPath: .lastUpdatedTime
      type: date
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
  - name: v1
    served: true
    storage: false
    schema:
      openAPIV3Schema:
        type: object
        description: A copy of a placement's status, for those who may read only the namespace that it
          places.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          sourceStatus:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            description: The status, without differing values.
          lastUpdatedTime:
            type: string
            format: date-time
            description: When it was copied.
    additionalPrinterColumns:
    - name: INDEX
      jsonPath: .sourceStatus.observedResourceIndex
      type: string
    - name: UPDATED
      jsonPath: .lastUpdatedTime
      type: date
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
