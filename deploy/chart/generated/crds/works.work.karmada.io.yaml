# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: works.work.karmada.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: work.karmada.io
  scope: Namespaced
  names:
    kind: Work
    listKind: WorkList
    plural: works
    singular: work
    shortNames:
    - wk
    categories:
    - karmada-io
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        description: Objects for the member in whose namespace it is.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: The objects, and whether to apply them.
            properties:
              workload:
                type: object
                description: What goes to the member.
                properties:
                  manifests:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    description: Whole Kubernetes objects.
                default: {}
              suspendDispatching:
                type: boolean
                description: Keep the manifests as a record, and do not apply them.
                default: false
              preserveResourcesOnDeletion:
                type: boolean
                description: Leave the objects on the member when this Work is deleted.
                default: false
            default: {}
          status:
            type: object
            description: Whether all manifests are Applied.
            properties:
              conditions:
                type: array
                items:
                  type: object
                  description: One aspect of an object's state, as of one generation.
                  properties:
                    type:
                      type: string
                      description: The aspect that this condition describes.
                    status:
                      type: string
                      enum:
                      - 'False'
                      - 'True'
                      - Unknown
                      description: Whether it holds.
                    reason:
                      type: string
                      description: The cause, as one word for programs.
                    message:
                      type: string
                      description: The cause, for people.
                    lastTransitionTime:
                      type: string
                      format: date-time
                      description: When `status` last changed.
                    observedGeneration:
                      type: integer
                      description: The generation that it describes.
                  required:
                  - type
                  - status
                description: What the member last reported.
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: WORKLOAD-KIND
      jsonPath: .spec.workload.manifests[*].kind
      type: string
    - name: APPLIED
      jsonPath: .status.conditions[?(@.type=="Applied")].status
      type: string
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
