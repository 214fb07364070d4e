# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterresourceoverridesnapshots.placement.kubernetes-fleet.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: placement.kubernetes-fleet.io
  scope: Cluster
  names:
    kind: ClusterResourceOverrideSnapshot
    listKind: ClusterResourceOverrideSnapshotList
    plural: clusterresourceoverridesnapshots
    singular: clusterresourceoverridesnapshot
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
        description: One version of a ClusterResourceOverride, which bindings pin.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: An override's spec at one time.
            properties:
              overrideSpec:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: The spec.
              overrideHash:
                type: string
                description: Its SHA-256 in hex, then in base64.
            default: {}
    additionalPrinterColumns:
    - name: LATEST
      jsonPath: .metadata.labels.kubernetes-fleet\.io/is-latest-snapshot
      type: string
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
  - name: v1
    served: true
    storage: false
    schema:
      openAPIV3Schema:
        type: object
        description: One version of a ClusterResourceOverride, which bindings pin.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: An override's spec at one time.
            properties:
              overrideSpec:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: The spec.
              overrideHash:
                type: string
                description: Its SHA-256 in hex, then in base64.
            default: {}
    additionalPrinterColumns:
    - name: LATEST
      jsonPath: .metadata.labels.kubernetes-fleet\.io/is-latest-snapshot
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
        description: One version of a ClusterResourceOverride, which bindings pin.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: An override's spec at one time.
            properties:
              overrideSpec:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: The spec.
              overrideHash:
                type: string
                description: Its SHA-256 in hex, then in base64.
            default: {}
    additionalPrinterColumns:
    - name: LATEST
      jsonPath: .metadata.labels.kubernetes-fleet\.io/is-latest-snapshot
      type: string
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
