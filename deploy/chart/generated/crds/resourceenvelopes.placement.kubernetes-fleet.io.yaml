# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourceenvelopes.placement.kubernetes-fleet.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: placement.kubernetes-fleet.io
  scope: Namespaced
  names:
    kind: ResourceEnvelope
    listKind: ResourceEnvelopeList
    plural: resourceenvelopes
    singular: resourceenvelope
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
        description: Objects of its namespace, which only the members that it is placed on get.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          data:
            type: object
            additionalProperties:
              type: object
              x-kubernetes-preserve-unknown-fields: true
            minProperties: 1
            maxProperties: 50
            description: Whole manifests, under any keys.
        required:
        - data
