# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: deliverycheckpoints.kubebus.dev
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: kubebus.dev
  scope: Namespaced
  names:
    kind: DeliveryCheckpoint
    listKind: DeliveryCheckpointList
    plural: deliverycheckpoints
    singular: deliverycheckpoint
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        description: What the StatusSubscription of the same name has sent. kubebus maintains it.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: What the notifier must not lose with the bus.
            properties:
              state:
                type: string
                format: byte
                description: 'JSON, compressed with zlib: each object''s last state, and what is unsent.'
            default: {}
