# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterresourcebindings.placement.kubernetes-fleet.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: placement.kubernetes-fleet.io
  scope: Cluster
  names:
    kind: ClusterResourceBinding
    listKind: ClusterResourceBindingList
    plural: clusterresourcebindings
    singular: clusterresourcebinding
    shortNames:
    - crb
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
        description: Binds a placement to one cluster.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: The cluster, and the content that it should have.
            properties:
              state:
                type: string
                enum:
                - Bound
                - Scheduled
                - Unscheduled
                description: Picked, given content, or no longer wanted and waiting to be removed.
              targetCluster:
                type: string
                description: The MemberCluster.
              schedulingPolicySnapshotName:
                type: string
                description: The policy that picked it.
              resourceSnapshotName:
                type: string
                description: The master snapshot of its content; empty until it is Bound.
              clusterDecision:
                type: object
                description: Whether a cluster was picked, and why.
                properties:
                  clusterName:
                    type: string
                    description: The MemberCluster.
                  selected:
                    type: boolean
                    description: Whether it was picked.
                  reason:
                    type: string
                    description: Why, as a readable message.
                  clusterScore:
                    type: object
                    description: How PickN rated a cluster when it picked it. Spread counts before affinity.
                    properties:
                      priorityScore:
                        type: integer
                        description: From the spread constraints.
                        default: 0
                      affinityScore:
                        type: integer
                        description: From the preferred terms.
                        default: 0
                required:
                - clusterName
                - selected
                - reason
              applyStrategy:
                type: object
                description: How objects are written to a member.
                properties:
                  type:
                    type: string
                    enum:
                    - ClientSideApply
                    - ReportDiff
                    - ServerSideApply
                    description: ClientSideApply overwrites the placed fields. ServerSideApply fails if
                      another manager has one of them. ReportDiff is not supported.
                    default: ClientSideApply
                  serverSideApplyConfig:
                    type: object
                    description: Options of ServerSideApply.
                    properties:
                      force:
                        type: boolean
                        description: Take fields over from their other managers.
                        default: false
                    default: {}
                  allowCoOwnership:
                    type: boolean
                    description: Apply to an object that has another owner on the member.
                    default: false
                  whenToTakeOver:
                    type: string
                    enum:
                    - Always
                    - IfNoDiff
                    - Never
                    description: Whether to adopt an object that exists. IfNoDiff is not supported.
                    default: Always
                  whenToApply:
                    type: string
                    enum:
                    - Always
                    - IfNotDrifted
                    description: Whether to overwrite drift. IfNotDrifted is not supported.
                    default: Always
                  comparisonOption:
                    type: string
                    enum:
                    - FullComparison
                    - PartialComparison
                    description: Which fields count as drift. FullComparison is not supported.
                    default: PartialComparison
                default: {}
            required:
            - state
            - targetCluster
            - schedulingPolicySnapshotName
            - resourceSnapshotName
            - clusterDecision
          status:
            type: object
            description: The progress of the binding's own snapshot, which need not be the latest.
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
                description: The rollout's conditions so far, in order.
              failedPlacements:
                type: array
                items:
                  type: object
                  description: An object that is not applied, or not available, on a cluster.
                  properties:
                    group:
                      type: string
                      description: Its API group.
                    version:
                      type: string
                      description: Its API version.
                    kind:
                      type: string
                      description: Its kind.
                    namespace:
                      type: string
                      description: Its namespace, if it has one.
                    name:
                      type: string
                      description: Its name.
                    condition:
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
                  required:
                  - version
                  - kind
                  - name
                  - condition
                maxItems: 100
                description: Objects that failed on it.
        required:
        - spec
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: CLUSTER
      jsonPath: .spec.targetCluster
      type: string
    - name: STATE
      jsonPath: .spec.state
      type: string
    - name: SNAPSHOT
      jsonPath: .spec.resourceSnapshotName
      type: string
    - name: APPLIED
      jsonPath: .status.conditions[?(@.type=="Applied")].status
      type: string
    - name: AVAILABLE
      jsonPath: .status.conditions[?(@.type=="Available")].status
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
        description: Binds a placement to one cluster.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: The cluster, and the content that it should have.
            properties:
              state:
                type: string
                enum:
                - Bound
                - Scheduled
                - Unscheduled
                description: Picked, given content, or no longer wanted and waiting to be removed.
              targetCluster:
                type: string
                description: The MemberCluster.
              schedulingPolicySnapshotName:
                type: string
                description: The policy that picked it.
              resourceSnapshotName:
                type: string
                description: The master snapshot of its content; empty until it is Bound.
              clusterDecision:
                type: object
                description: Whether a cluster was picked, and why.
                properties:
                  clusterName:
                    type: string
                    description: The MemberCluster.
                  selected:
                    type: boolean
                    description: Whether it was picked.
                  reason:
                    type: string
                    description: Why, as a readable message.
                  clusterScore:
                    type: object
                    description: How PickN rated a cluster when it picked it. Spread counts before affinity.
                    properties:
                      priorityScore:
                        type: integer
                        description: From the spread constraints.
                        default: 0
                      affinityScore:
                        type: integer
                        description: From the preferred terms.
                        default: 0
                required:
                - clusterName
                - selected
                - reason
              applyStrategy:
                type: object
                description: How objects are written to a member.
                properties:
                  type:
                    type: string
                    enum:
                    - ClientSideApply
                    - ReportDiff
                    - ServerSideApply
                    description: ClientSideApply overwrites the placed fields. ServerSideApply fails if
                      another manager has one of them. ReportDiff is not supported.
                    default: ClientSideApply
                  serverSideApplyConfig:
                    type: object
                    description: Options of ServerSideApply.
                    properties:
                      force:
                        type: boolean
                        description: Take fields over from their other managers.
                        default: false
                    default: {}
                  allowCoOwnership:
                    type: boolean
                    description: Apply to an object that has another owner on the member.
                    default: false
                  whenToTakeOver:
                    type: string
                    enum:
                    - Always
                    - IfNoDiff
                    - Never
                    description: Whether to adopt an object that exists. IfNoDiff is not supported.
                    default: Always
                  whenToApply:
                    type: string
                    enum:
                    - Always
                    - IfNotDrifted
                    description: Whether to overwrite drift. IfNotDrifted is not supported.
                    default: Always
                  comparisonOption:
                    type: string
                    enum:
                    - FullComparison
                    - PartialComparison
                    description: Which fields count as drift. FullComparison is not supported.
                    default: PartialComparison
                default: {}
            required:
            - state
            - targetCluster
            - schedulingPolicySnapshotName
            - resourceSnapshotName
            - clusterDecision
          status:
            type: object
            description: The progress of the binding's own snapshot, which need not be the latest.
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
                description: The rollout's conditions so far, in order.
              failedPlacements:
                type: array
                items:
                  type: object
                  description: An object that is not applied, or not available, on a cluster.
                  properties:
                    group:
                      type: string
                      description: Its API group.
                    version:
                      type: string
                      description: Its API version.
                    kind:
                      type: string
                      description: Its kind.
                    namespace:
                      type: string
                      description: Its namespace, if it has one.
                    name:
                      type: string
                      description: Its name.
                    condition:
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
                  required:
                  - version
                  - kind
                  - name
                  - condition
                maxItems: 100
                description: Objects that failed on it.
        required:
        - spec
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: CLUSTER
      jsonPath: .spec.targetCluster
      type: string
    - name: STATE
      jsonPath: .spec.state
      type: string
    - name: SNAPSHOT
      jsonPath: .spec.resourceSnapshotName
      type: string
    - name: APPLIED
      jsonPath: .status.conditions[?(@.type=="Applied")].status
      type: string
    - name: AVAILABLE
      jsonPath: .status.conditions[?(@.type=="Available")].status
      type: string
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
