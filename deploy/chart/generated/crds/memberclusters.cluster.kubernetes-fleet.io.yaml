# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: memberclusters.cluster.kubernetes-fleet.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: cluster.kubernetes-fleet.io
  scope: Cluster
  names:
    kind: MemberCluster
    listKind: MemberClusterList
    plural: memberclusters
    singular: membercluster
    shortNames:
    - cluster
    categories:
    - fleet
    - fleet-cluster
  versions:
  - name: v1beta1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        description: A cluster that placements can pick. Deleting it leaves the placed objects on the
          cluster.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: The member's identity, heartbeat period and taints.
            properties:
              identity:
                type: object
                description: 'An RBAC subject. It is stored and given no rights: a member needs none on
                  the hub.'
                properties:
                  kind:
                    type: string
                    description: User, Group or ServiceAccount.
                  name:
                    type: string
                    description: The subject's name.
                  namespace:
                    type: string
                    description: A ServiceAccount's namespace.
                  apiGroup:
                    type: string
                    description: The API group of the kind.
                required:
                - kind
                - name
              heartbeatPeriodSeconds:
                type: integer
                minimum: 1
                maximum: 600
                description: An agent with a longer period causes a warning.
                default: 60
              taints:
                type: array
                items:
                  type: object
                  description: Stops placements that do not tolerate it from picking the cluster.
                  properties:
                    key:
                      type: string
                      description: The taint's key.
                    effect:
                      type: string
                      enum:
                      - NoSchedule
                      description: 'NoSchedule: objects already placed stay.'
                    value:
                      type: string
                      description: The taint's value.
                  required:
                  - key
                  - effect
                maxItems: 100
                description: Its taints.
              deleteOptions:
                type: object
                description: The checks to make before the MemberCluster is deleted.
                properties:
                  validationMode:
                    type: string
                    enum:
                    - Skip
                    - Strict
                    description: 'Ignored: kubebus makes no such check.'
                    default: Strict
            required:
            - identity
          status:
            type: object
            description: What the member's agent has reported.
            properties:
              observedGeneration:
                type: integer
                description: The newest generation that every writing service has seen.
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
                description: ReadyToJoin, Joined, Healthy and NamespaceCollectionSucceeded.
              agentStatus:
                type: array
                items:
                  type: object
                  description: The state of the member's agent.
                  properties:
                    type:
                      type: string
                      description: MemberAgent.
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
                      description: Joined and Healthy.
                    lastReceivedHeartbeat:
                      type: string
                      format: date-time
                      description: The last heartbeat before the conditions changed.
                  required:
                  - type
                description: 'One entry: the agent.'
              properties:
                type: object
                additionalProperties:
                  type: object
                  description: One property of the member, such as its node count.
                  properties:
                    value:
                      type: string
                      description: A quantity.
                    observationTime:
                      type: string
                      format: date-time
                      description: When this value was first seen.
                  required:
                  - value
                  - observationTime
                description: Properties, by name.
              resourceUsage:
                type: object
                description: CPU and memory, summed over the member's nodes.
                properties:
                  capacity:
                    type: object
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                    description: Their capacity.
                  allocatable:
                    type: object
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                    description: What pods may use.
                  available:
                    type: object
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                    description: What the pods' requests leave of that.
                  observationTime:
                    type: string
                    format: date-time
                    description: When these values were first seen.
              namespaces:
                type: object
                additionalProperties:
                  type: string
                description: Up to 200 of its namespaces, each with the Work that placed it, if any.
        required:
        - spec
        x-kubernetes-validations:
        - rule: self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,48}[a-z0-9])?$')
          message: 'metadata.name becomes part of a namespace''s: use at most 50 characters, and no dot'
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: JOINED
      jsonPath: .status.conditions[?(@.type=="Joined")].status
      type: string
    - name: HEALTHY
      jsonPath: .status.conditions[?(@.type=="Healthy")].status
      type: string
    - name: NODES
      jsonPath: .status.properties.kubernetes-fleet\.io/node-count.value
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
        description: A cluster that placements can pick. Deleting it leaves the placed objects on the
          cluster.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: The member's identity, heartbeat period and taints.
            properties:
              identity:
                type: object
                description: 'An RBAC subject. It is stored and given no rights: a member needs none on
                  the hub.'
                properties:
                  kind:
                    type: string
                    description: User, Group or ServiceAccount.
                  name:
                    type: string
                    description: The subject's name.
                  namespace:
                    type: string
                    description: A ServiceAccount's namespace.
                  apiGroup:
                    type: string
                    description: The API group of the kind.
                required:
                - kind
                - name
              heartbeatPeriodSeconds:
                type: integer
                minimum: 1
                maximum: 600
                description: An agent with a longer period causes a warning.
                default: 60
              taints:
                type: array
                items:
                  type: object
                  description: Stops placements that do not tolerate it from picking the cluster.
                  properties:
                    key:
                      type: string
                      description: The taint's key.
                    effect:
                      type: string
                      enum:
                      - NoSchedule
                      description: 'NoSchedule: objects already placed stay.'
                    value:
                      type: string
                      description: The taint's value.
                  required:
                  - key
                  - effect
                maxItems: 100
                description: Its taints.
              deleteOptions:
                type: object
                description: The checks to make before the MemberCluster is deleted.
                properties:
                  validationMode:
                    type: string
                    enum:
                    - Skip
                    - Strict
                    description: 'Ignored: kubebus makes no such check.'
                    default: Strict
            required:
            - identity
          status:
            type: object
            description: What the member's agent has reported.
            properties:
              observedGeneration:
                type: integer
                description: The newest generation that every writing service has seen.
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
                description: ReadyToJoin, Joined, Healthy and NamespaceCollectionSucceeded.
              agentStatus:
                type: array
                items:
                  type: object
                  description: The state of the member's agent.
                  properties:
                    type:
                      type: string
                      description: MemberAgent.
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
                      description: Joined and Healthy.
                    lastReceivedHeartbeat:
                      type: string
                      format: date-time
                      description: The last heartbeat before the conditions changed.
                  required:
                  - type
                description: 'One entry: the agent.'
              properties:
                type: object
                additionalProperties:
                  type: object
                  description: One property of the member, such as its node count.
                  properties:
                    value:
                      type: string
                      description: A quantity.
                    observationTime:
                      type: string
                      format: date-time
                      description: When this value was first seen.
                  required:
                  - value
                  - observationTime
                description: Properties, by name.
              resourceUsage:
                type: object
                description: CPU and memory, summed over the member's nodes.
                properties:
                  capacity:
                    type: object
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                    description: Their capacity.
                  allocatable:
                    type: object
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                    description: What pods may use.
                  available:
                    type: object
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                    description: What the pods' requests leave of that.
                  observationTime:
                    type: string
                    format: date-time
                    description: When these values were first seen.
              namespaces:
                type: object
                additionalProperties:
                  type: string
                description: Up to 200 of its namespaces, each with the Work that placed it, if any.
        required:
        - spec
        x-kubernetes-validations:
        - rule: self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,48}[a-z0-9])?$')
          message: 'metadata.name becomes part of a namespace''s: use at most 50 characters, and no dot'
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: JOINED
      jsonPath: .status.conditions[?(@.type=="Joined")].status
      type: string
    - name: HEALTHY
      jsonPath: .status.conditions[?(@.type=="Healthy")].status
      type: string
    - name: NODES
      jsonPath: .status.properties.kubernetes-fleet\.io/node-count.value
      type: string
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
