# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourcesnapshots.placement.kubernetes-fleet.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: placement.kubernetes-fleet.io
  scope: Namespaced
  names:
    kind: ResourceSnapshot
    listKind: ResourceSnapshotList
    plural: resourcesnapshots
    singular: resourcesnapshot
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
        description: One part of what a ResourcePlacement selected at one time. It is as sensitive as
          a Secret.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: The content. kubebus never changes it.
            properties:
              selectedResources:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                description: Whole objects, without hub-specific fields.
            default: {}
    additionalPrinterColumns:
    - name: LATEST
      jsonPath: .metadata.labels.kubernetes-fleet\.io/is-latest-snapshot
      type: string
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
