# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterresourceenvelopes.placement.kubernetes-fleet.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: placement.kubernetes-fleet.io
  scope: Cluster
  names:
    kind: ClusterResourceEnvelope
    listKind: ClusterResourceEnvelopeList
    plural: clusterresourceenvelopes
    singular: clusterresourceenvelope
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
        description: Cluster-scoped objects, which only the members that it is placed on get.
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
