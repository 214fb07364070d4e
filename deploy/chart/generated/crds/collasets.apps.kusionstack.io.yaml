# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: collasets.apps.kusionstack.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: apps.kusionstack.io
  scope: Namespaced
  names:
    kind: CollaSet
    listKind: CollaSetList
    plural: collasets
    singular: collaset
    shortNames:
    - cls
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        description: A set of pods with stable instance IDs, drained before each update or removal.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: The pods that the set should have.
            properties:
              selector:
                type: object
                description: Must match the template's labels.
                properties:
                  matchLabels:
                    type: object
                    additionalProperties:
                      type: string
                      maxLength: 63
                      pattern: ^(?:[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                    maxProperties: 128
                    description: Labels that must have these values.
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      description: A test of one label.
                      properties:
                        key:
                          type: string
                          maxLength: 317
                          pattern: ^(?:[a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          description: The label to test.
                        operator:
                          type: string
                          enum:
                          - DoesNotExist
                          - Exists
                          - In
                          - NotIn
                          description: How to test it.
                        values:
                          type: array
                          items:
                            type: string
                            maxLength: 63
                            pattern: ^(?:[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                          maxItems: 64
                          description: The values for In and NotIn.
                      required:
                      - key
                      - operator
                      x-kubernetes-validations:
                      - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values)
                          > 0)
                        message: In and NotIn need values; Exists and DoesNotExist take none
                    maxItems: 32
                    description: Further tests.
              template:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: The pod template.
                required:
                - metadata
                properties:
                  metadata:
                    type: object
                    description: The metadata of each pod.
                    x-kubernetes-preserve-unknown-fields: true
                    required:
                    - labels
                    properties:
                      labels:
                        type: object
                        description: The labels of each pod. The selector must match them.
                        minProperties: 1
                        maxProperties: 256
                        additionalProperties:
                          type: string
                          maxLength: 63
              replicas:
                type: integer
                minimum: 0
                maximum: 200000
                description: How many pods to run. If it is left out, kubebus sets it to the number that
                  the set has, or to 1 for a new set.
              volumeClaimTemplates:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  required:
                  - metadata
                  - spec
                  properties:
                    metadata:
                      type: object
                      description: The metadata of each claim.
                      x-kubernetes-preserve-unknown-fields: true
                      required:
                      - name
                      properties:
                        name:
                          type: string
                          description: The name of the pod's volume that the claim provides.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    spec:
                      type: object
                      description: The spec of each claim. A larger size is applied to existing claims,
                        and any other change only to new ones.
                      x-kubernetes-preserve-unknown-fields: true
                maxItems: 64
                description: Volume claims to create for each instance ID.
              paused:
                type: boolean
                description: Start no scaling or update. Lost pods are still replaced.
                default: false
              historyLimit:
                type: integer
                minimum: 0
                maximum: 2147483647
                description: How many old revisions to keep. 0 means 20.
                default: 20
              namingStrategy:
                type: object
                description: How pods are named.
                properties:
                  podNamingSuffixPolicy:
                    type: string
                    enum:
                    - PersistentSequence
                    - Random
                    description: Whether a pod's name ends in random letters or in its instance ID.
                    default: Random
                default: {}
              updateStrategy:
                type: object
                description: How pods move to a new template.
                properties:
                  podUpgradePolicy:
                    type: string
                    enum:
                    - InPlaceIfPossible
                    - InPlaceOnly
                    - Recreate
                    - Replace
                    description: Both in-place policies patch a pod when only its metadata and container
                      images change, and recreate it otherwise. Replace starts a new pod before it removes
                      the old one.
                    default: InPlaceIfPossible
                  rollingUpdate:
                    type: object
                    description: Chooses the pods to update, and how many at once. byLabel wins over byPartition.
                    properties:
                      byPartition:
                        type: object
                        description: Updates all but a number of pods.
                        properties:
                          partition:
                            x-kubernetes-int-or-string: true
                            minimum: 0
                            maximum: 2147483647
                            maxLength: 4
                            pattern: ^([1-9]?[0-9]|100)%$
                            description: 'How many replicas stay on old revisions: a count, or a percentage
                              such as 80%. A percentage is rounded up, but one below 100% leaves a pod
                              to update.'
                            default: 0
                        default: {}
                      byLabel:
                        type: object
                        description: Updates only the pods labelled collaset.kusionstack.io/update-included.
                      maxUnavailable:
                        x-kubernetes-int-or-string: true
                        description: 'How many pods an update may have unavailable: a count, or a percentage
                          that is rounded down to at least one pod. If it is unset, a PodTransitionRule
                          that covers the pods decides, or else it is 25%.'
                    x-kubernetes-validations:
                    - rule: '!has(self.maxUnavailable) || (type(self.maxUnavailable) == int ? self.maxUnavailable
                        >= 1 : self.maxUnavailable.matches(''^([1-9][0-9]?|100)%$''))'
                      message: maxUnavailable must be a count of at least 1 or a percentage from 1% to
                        100%; to update with no pod out of service, set podUpgradePolicy to Replace
                    default: {}
                  operationDelaySeconds:
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                    description: How long a drained pod waits before it is updated.
                    default: 0
                default: {}
              scaleStrategy:
                type: object
                description: How pods are added and removed.
                properties:
                  context:
                    type: string
                    maxLength: 253
                    description: The ResourceContext that holds the instance IDs. Defaults to the set's
                      name, and cannot change.
                  podToDelete:
                    type: array
                    items:
                      type: string
                      maxLength: 253
                    maxItems: 1000
                    description: Pods to remove first on scale-in, or else to replace.
                  podToExclude:
                    type: array
                    items:
                      type: string
                      maxLength: 253
                    maxItems: 1000
                    description: Pods to release, still running.
                  podToInclude:
                    type: array
                    items:
                      type: string
                      maxLength: 253
                    maxItems: 1000
                    description: Pods to adopt.
                  persistentVolumeClaimRetentionPolicy:
                    type: object
                    description: What becomes of volume claims. Unless it says Delete, they are kept.
                    properties:
                      whenScaled:
                        type: string
                        enum:
                        - Delete
                        - Retain
                        description: On scale-in, and when their pod is replaced.
                        default: Retain
                      whenDeleted:
                        type: string
                        enum:
                        - Delete
                        - Retain
                        description: When the set is deleted.
                        default: Retain
                  operationDelaySeconds:
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                    description: How long a drained pod waits before scale-in deletes it.
                    default: 0
                x-kubernetes-validations:
                - rule: '(has(self.context) ? self.context : '''') == (has(oldSelf.context) ? oldSelf.context
                    : '''')'
                  message: context cannot change; create another CollaSet to use another context
                - rule: '!has(self.podToDelete) || !has(self.podToExclude) || self.podToDelete.all(name,
                    !(name in self.podToExclude))'
                  message: a pod cannot be in both podToDelete and podToExclude; remove it from one
                - rule: '!has(self.podToDelete) || !has(self.podToInclude) || self.podToDelete.all(name,
                    !(name in self.podToInclude))'
                  message: a pod cannot be in both podToDelete and podToInclude; remove it from one
                - rule: '!has(self.podToExclude) || !has(self.podToInclude) || self.podToExclude.all(name,
                    !(name in self.podToInclude))'
                  message: a pod cannot be in both podToExclude and podToInclude; remove it from one
                default: {}
              minReadySeconds:
                type: integer
                minimum: 0
                maximum: 2147483647
                description: How long a pod must be in service to count as available.
                default: 0
              progressDeadlineSeconds:
                type: integer
                minimum: 1
                maximum: 2147483647
                description: How long the set may make no progress before Progressing turns False.
                default: 600
            required:
            - selector
            - template
            x-kubernetes-validations:
            - rule: (has(self.selector.matchLabels) && size(self.selector.matchLabels) > 0) || (has(self.selector.matchExpressions)
                && size(self.selector.matchExpressions) > 0)
              message: selector is empty; give it matchLabels or matchExpressions
            - rule: '!has(self.selector.matchLabels) || self.selector.matchLabels.all(key, key in self.template.metadata.labels
                && self.template.metadata.labels[key] == self.selector.matchLabels[key])'
              message: selector.matchLabels does not match template.metadata.labels; make them agree
            - rule: '!has(self.selector.matchExpressions) || self.selector.matchExpressions.all(test,
                (test.operator in [''In'', ''Exists'']) == (test.key in self.template.metadata.labels
                && (!has(test.values) || size(test.values) == 0 || self.template.metadata.labels[test.key]
                in test.values)))'
              message: selector.matchExpressions does not match template.metadata.labels; make them agree
            - rule: '!has(self.volumeClaimTemplates) || self.volumeClaimTemplates.all(one, self.volumeClaimTemplates.exists_one(each,
                each.metadata.name == one.metadata.name))'
              message: two volumeClaimTemplates have one name; give each its own
            - rule: self.namingStrategy.podNamingSuffixPolicy != 'PersistentSequence' || ((!has(self.scaleStrategy.podToExclude)
                || size(self.scaleStrategy.podToExclude) == 0) && (!has(self.scaleStrategy.podToInclude)
                || size(self.scaleStrategy.podToInclude) == 0))
              message: PersistentSequence names cannot be used with podToExclude or podToInclude
          status:
            type: object
            description: 'What the set has now. Counts are of live pods: not terminating, Succeeded or
              Failed.'
            properties:
              replicas:
                type: integer
                description: Live pods.
              scheduledReplicas:
                type: integer
                description: Pods that have a node.
              readyReplicas:
                type: integer
                description: Pods that are Ready.
              availableReplicas:
                type: integer
                description: Pods that have been in service for minReadySeconds.
              terminatingReplicas:
                type: integer
                description: Pods that are being deleted.
              selector:
                type: string
                description: The selector as text, for autoscalers.
              updatedReplicas:
                type: integer
                description: Pods on the updated revision.
              updatedReadyReplicas:
                type: integer
                description: Updated pods that are Ready.
              updatedAvailableReplicas:
                type: integer
                description: Updated pods that are available.
              operatingReplicas:
                type: integer
                description: Pods in an update or a scale-in.
              currentRevision:
                type: string
                description: The last revision that was rolled out to every instance.
              updatedRevision:
                type: string
                description: The revision that equals the spec.
              collisionCount:
                type: integer
                description: How many names were taken before the updated revision's.
              progress:
                type: object
                description: How far an unfinished rollout or scaling has come. The progress deadline
                  uses it.
                properties:
                  revision:
                    type: string
                    description: The revision that is being rolled out.
                  generation:
                    type: integer
                    description: The generation that the counts are for.
                  done:
                    type: integer
                    description: The most pods that have matched the spec.
                  surplus:
                    type: integer
                    description: The fewest pods that were left to remove.
                  time:
                    type: string
                    format: date-time
                    description: When it last made progress.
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
            default:
              observedGeneration: 0
        required:
        - spec
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
        labelSelectorPath: .status.selector
    additionalPrinterColumns:
    - name: DESIRED
      jsonPath: .spec.replicas
      type: integer
    - name: CURRENT
      jsonPath: .status.replicas
      type: integer
    - name: AVAILABLE
      jsonPath: .status.availableReplicas
      type: integer
    - name: UPDATED
      jsonPath: .status.updatedReplicas
      type: integer
    - name: UPDATED_READY
      jsonPath: .status.updatedReadyReplicas
      type: integer
    - name: UPDATED_AVAILABLE
      jsonPath: .status.updatedAvailableReplicas
      type: integer
    - name: CURRENT_REVISION
      jsonPath: .status.currentRevision
      type: string
    - name: UPDATED_REVISION
      jsonPath: .status.updatedRevision
      type: string
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
