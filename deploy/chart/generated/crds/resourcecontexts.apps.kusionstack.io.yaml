# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourcecontexts.apps.kusionstack.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: apps.kusionstack.io
  scope: Namespaced
  names:
    kind: ResourceContext
    listKind: ResourceContextList
    plural: resourcecontexts
    singular: resourcecontext
    shortNames:
    - rc
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        description: The instance IDs of one or more CollaSets. kubebus maintains it.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: The IDs in use.
            properties:
              contexts:
                type: array
                items:
                  type: object
                  description: One instance ID.
                  properties:
                    id:
                      type: integer
                      description: The instance ID.
                    data:
                      type: object
                      additionalProperties:
                        type: string
                      description: Its owner, revision and progress.
                  required:
                  - id
                description: Entries, by ID.
            default: {}
