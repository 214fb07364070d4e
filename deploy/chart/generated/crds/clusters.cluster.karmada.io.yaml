# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusters.cluster.karmada.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: cluster.karmada.io
  scope: Cluster
  names:
    kind: Cluster
    listKind: ClusterList
    plural: clusters
    singular: cluster
    categories:
    - karmada-io
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        description: A cluster that can share Services. Deleting it removes the objects of its Karmada
          Works.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: The member's identity and location.
            properties:
              syncMode:
                type: string
                enum:
                - Pull
                - Push
                description: Both act as Pull.
              id:
                type: string
                description: An identifier of your choice.
              provider:
                type: string
                description: Its cloud provider.
              region:
                type: string
                description: Its region.
              zone:
                type: string
                description: The older form of zones.
              zones:
                type: array
                items:
                  type: string
                description: Its zones.
              taints:
                type: array
                items:
                  type: object
                  description: Stored for other tools. A MultiClusterService ignores it.
                  properties:
                    key:
                      type: string
                      description: Its key.
                    effect:
                      type: string
                      description: Its effect.
                    value:
                      type: string
                      description: Its value.
                    timeAdded:
                      type: string
                      format: date-time
                      description: When it was added.
                  required:
                  - key
                  - effect
                description: Its taints.
              resourceModels:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                description: Stored for other tools.
              apiEndpoint:
                type: string
                description: 'Stored, never used: the member dials out, and the hub never calls it.'
              secretRef:
                type: object
                description: 'Stored, never used: the member dials out, and the hub never calls it.'
                properties:
                  namespace:
                    type: string
                    description: Its namespace.
                  name:
                    type: string
                    description: Its name.
                required:
                - namespace
                - name
              impersonatorSecretRef:
                type: object
                description: 'Stored, never used: the member dials out, and the hub never calls it.'
                properties:
                  namespace:
                    type: string
                    description: Its namespace.
                  name:
                    type: string
                    description: Its name.
                required:
                - namespace
                - name
              insecureSkipTLSVerification:
                type: boolean
                description: 'Stored, never used: the member dials out, and the hub never calls it.'
              proxyURL:
                type: string
                description: 'Stored, never used: the member dials out, and the hub never calls it.'
              proxyHeader:
                type: object
                additionalProperties:
                  type: string
                description: 'Stored, never used: the member dials out, and the hub never calls it.'
            required:
            - syncMode
          status:
            type: object
            description: What the member's agent has reported.
            properties:
              kubernetesVersion:
                type: string
                description: Its API server's version.
              apiEnablements:
                type: array
                items:
                  type: object
                  description: One group, in its preferred version.
                  properties:
                    groupVersion:
                      type: string
                      description: As in a manifest's apiVersion.
                    resources:
                      type: array
                      items:
                        type: object
                        description: One served kind.
                        properties:
                          name:
                            type: string
                            description: Its plural.
                          kind:
                            type: string
                            description: The kind.
                        required:
                        - name
                        - kind
                      description: Its listable kinds.
                  required:
                  - groupVersion
                description: What it serves.
              nodeSummary:
                type: object
                description: The member's nodes.
                properties:
                  totalNum:
                    type: integer
                    description: How many there are.
                  readyNum:
                    type: integer
                    description: How many are Ready.
              observedGeneration:
                type: integer
                description: The newest generation that every writing service has seen.
              conditions:
                type: array
                items:
                  type: object
                  description: One aspect of an object's state.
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
                  required:
                  - type
                  - status
                description: The outcome of each service's last pass.
        required:
        - spec
        x-kubernetes-validations:
        - rule: self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,46}[a-z0-9])?$')
          message: 'metadata.name becomes part of a namespace''s: use at most 48 characters, and no dot'
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: VERSION
      jsonPath: .status.kubernetesVersion
      type: string
    - name: MODE
      jsonPath: .spec.syncMode
      type: string
    - name: READY
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      type: string
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
