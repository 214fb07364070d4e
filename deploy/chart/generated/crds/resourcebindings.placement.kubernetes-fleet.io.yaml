# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourcebindings.placement.kubernetes-fleet.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: placement.kubernetes-fleet.io
  scope: Namespaced
  names:
    kind: ResourceBinding
    listKind: ResourceBindingList
    plural: resourcebindings
    singular: resourcebinding
    shortNames:
    - rb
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
        description: Binds a ResourcePlacement to one cluster.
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
                      another manager has one of them. ReportDiff only compares, and writes nothing.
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
                    description: Whether to adopt an object that the member already has.
                    default: Always
                  whenToApply:
                    type: string
                    enum:
                    - Always
                    - IfNotDrifted
                    description: IfNotDrifted keeps a member's edit until the manifest changes.
                    default: Always
                  comparisonOption:
                    type: string
                    enum:
                    - FullComparison
                    - PartialComparison
                    description: Whether to compare only the placed fields, or all.
                    default: PartialComparison
                default: {}
              clusterResourceOverrideSnapshots:
                type: array
                items:
                  type: string
                description: The ClusterResourceOverrideSnapshots for the cluster.
              resourceOverrideSnapshots:
                type: array
                items:
                  type: object
                  description: Names an object in a namespace.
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
                description: The ResourceOverrideSnapshots for the cluster.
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
                description: Its conditions so far.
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
                    envelope:
                      type: object
                      description: The envelope that an object came in.
                      properties:
                        name:
                          type: string
                          description: Its name.
                        namespace:
                          type: string
                          description: Its namespace, if it has one.
                        type:
                          type: string
                          description: Its kind.
                      required:
                      - name
                  required:
                  - version
                  - kind
                  - name
                  - condition
                maxItems: 100
                description: Objects that failed.
              driftedPlacements:
                type: array
                items:
                  type: object
                  description: A placed object that has been changed on a cluster.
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
                    observationTime:
                      type: string
                      format: date-time
                      description: When these values were first seen.
                    firstDriftedObservedTime:
                      type: string
                      format: date-time
                      description: When the object began to differ.
                    targetClusterObservedGeneration:
                      type: integer
                      description: The object's generation on the member.
                    observedDrifts:
                      type: array
                      items:
                        type: object
                        description: One field that differs. A side that lacks the field is left out.
                        properties:
                          path:
                            type: string
                            description: The field, as a JSON pointer.
                          valueInHub:
                            type: string
                            description: Its value in the manifest.
                          valueInMember:
                            type: string
                            description: Its value on the member.
                        required:
                        - path
                      description: Up to 100 fields that differ.
                    envelope:
                      type: object
                      description: The envelope that an object came in.
                      properties:
                        name:
                          type: string
                          description: Its name.
                        namespace:
                          type: string
                          description: Its namespace, if it has one.
                        type:
                          type: string
                          description: Its kind.
                      required:
                      - name
                  required:
                  - version
                  - kind
                  - name
                  - observationTime
                  - firstDriftedObservedTime
                  - targetClusterObservedGeneration
                maxItems: 100
                description: Objects that drifted.
              diffedPlacements:
                type: array
                items:
                  type: object
                  description: An object that a cluster lacks, or has with other values, and that was
                    not applied.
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
                    observationTime:
                      type: string
                      format: date-time
                      description: When these values were first seen.
                    firstDiffedObservedTime:
                      type: string
                      format: date-time
                      description: When the object began to differ.
                    targetClusterObservedGeneration:
                      type: integer
                      description: The object's generation on the member.
                    observedDiffs:
                      type: array
                      items:
                        type: object
                        description: One field that differs. A side that lacks the field is left out.
                        properties:
                          path:
                            type: string
                            description: The field, as a JSON pointer.
                          valueInHub:
                            type: string
                            description: Its value in the manifest.
                          valueInMember:
                            type: string
                            description: Its value on the member.
                        required:
                        - path
                      description: Up to 100 fields that differ.
                    envelope:
                      type: object
                      description: The envelope that an object came in.
                      properties:
                        name:
                          type: string
                          description: Its name.
                        namespace:
                          type: string
                          description: Its namespace, if it has one.
                        type:
                          type: string
                          description: Its kind.
                      required:
                      - name
                  required:
                  - version
                  - kind
                  - name
                  - observationTime
                  - firstDiffedObservedTime
                maxItems: 100
                description: Objects that differ.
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
