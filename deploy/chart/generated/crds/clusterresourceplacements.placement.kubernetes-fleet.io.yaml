# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterresourceplacements.placement.kubernetes-fleet.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: placement.kubernetes-fleet.io
  scope: Cluster
  names:
    kind: ClusterResourcePlacement
    listKind: ClusterResourcePlacementList
    plural: clusterresourceplacements
    singular: clusterresourceplacement
    shortNames:
    - crp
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
        description: Copies objects of the hub to member clusters, and keeps the copies up to date.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: What to place, where, and how fast.
            properties:
              resourceSelectors:
                type: array
                items:
                  type: object
                  description: 'Selects objects of one kind: by name, by labels, or else all.'
                  properties:
                    group:
                      type: string
                      maxLength: 253
                      description: The API group; "" for the core.
                    version:
                      type: string
                      maxLength: 63
                      description: The API version.
                    kind:
                      type: string
                      maxLength: 63
                      description: The kind.
                    name:
                      type: string
                      description: One object's name. It need not exist.
                    labelSelector:
                      type: object
                      description: Selects the objects that pass every test. With no tests it selects
                        all.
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
                    selectionScope:
                      type: string
                      enum:
                      - NamespaceOnly
                      - NamespaceWithResourceSelectors
                      - NamespaceWithResources
                      description: Whether a Namespace comes with all that is in it, with nothing, or
                        with what the other selectors match there.
                      default: NamespaceWithResources
                  required:
                  - group
                  - version
                  - kind
                  x-kubernetes-validations:
                  - rule: '!has(self.labelSelector) || !has(self.name) || self.name == '''''
                    message: give name or labelSelector, not both
                minItems: 1
                maxItems: 100
                description: No object may match more than one.
              policy:
                type: object
                description: Which clusters to place on.
                properties:
                  placementType:
                    type: string
                    enum:
                    - PickAll
                    - PickFixed
                    - PickN
                    description: All that qualify, the best few, or those named. It cannot change.
                    default: PickAll
                  numberOfClusters:
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                    description: How many, for PickN.
                  clusterNames:
                    type: array
                    items:
                      type: string
                      minLength: 1
                      maxLength: 63
                    maxItems: 100
                    description: Which, for PickFixed.
                  affinity:
                    type: object
                    description: Which clusters are allowed, and which are preferred.
                    properties:
                      clusterAffinity:
                        type: object
                        description: Requirements that apply when a cluster is picked, and are ignored
                          afterwards.
                        properties:
                          requiredDuringSchedulingIgnoredDuringExecution:
                            type: object
                            description: Selects the clusters that match any one term. With no terms it
                              selects all.
                            properties:
                              clusterSelectorTerms:
                                type: array
                                items:
                                  type: object
                                  description: A requirement that a cluster may match.
                                  properties:
                                    labelSelector:
                                      type: object
                                      description: Matches the MemberCluster's labels.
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
                                            - rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                                                && size(self.values) > 0)
                                              message: In and NotIn need values; Exists and DoesNotExist
                                                take none
                                          maxItems: 32
                                          description: Further tests.
                                    propertySelector:
                                      type: object
                                      description: Selects the clusters whose properties pass every test.
                                        It is for required terms.
                                      properties:
                                        matchExpressions:
                                          type: array
                                          items:
                                            type: object
                                            description: A test of one property. A cluster that lacks
                                              the property fails it.
                                            properties:
                                              name:
                                                type: string
                                                description: A key of status.properties, or resources.kubernetes-fleet.io/...
                                              operator:
                                                type: string
                                                description: Gt, Ge, Lt, Le, Eq or Ne.
                                              values:
                                                type: array
                                                items:
                                                  type: string
                                                description: One quantity, such as 3 or 16Gi.
                                            required:
                                            - name
                                            - operator
                                          maxItems: 100
                                          description: The tests.
                                    propertySorter:
                                      type: object
                                      description: Scales a preferred term's weight by where a cluster's
                                        property lies among all members'.
                                      properties:
                                        name:
                                          type: string
                                          description: A key of status.properties, or resources.kubernetes-fleet.io/...
                                        sortOrder:
                                          type: string
                                          description: Descending prefers the largest value, and Ascending
                                            the smallest.
                                      required:
                                      - name
                                      - sortOrder
                                maxItems: 10
                                description: The alternatives.
                            required:
                            - clusterSelectorTerms
                          preferredDuringSchedulingIgnoredDuringExecution:
                            type: array
                            items:
                              type: object
                              description: Adds a weight to the score of each cluster that matches.
                              properties:
                                weight:
                                  type: integer
                                  minimum: -100
                                  maximum: 100
                                  description: The weight.
                                preference:
                                  type: object
                                  description: A requirement that a cluster may match.
                                  properties:
                                    labelSelector:
                                      type: object
                                      description: Matches the MemberCluster's labels.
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
                                            - rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                                                && size(self.values) > 0)
                                              message: In and NotIn need values; Exists and DoesNotExist
                                                take none
                                          maxItems: 32
                                          description: Further tests.
                                    propertySelector:
                                      type: object
                                      description: Selects the clusters whose properties pass every test.
                                        It is for required terms.
                                      properties:
                                        matchExpressions:
                                          type: array
                                          items:
                                            type: object
                                            description: A test of one property. A cluster that lacks
                                              the property fails it.
                                            properties:
                                              name:
                                                type: string
                                                description: A key of status.properties, or resources.kubernetes-fleet.io/...
                                              operator:
                                                type: string
                                                description: Gt, Ge, Lt, Le, Eq or Ne.
                                              values:
                                                type: array
                                                items:
                                                  type: string
                                                description: One quantity, such as 3 or 16Gi.
                                            required:
                                            - name
                                            - operator
                                          maxItems: 100
                                          description: The tests.
                                    propertySorter:
                                      type: object
                                      description: Scales a preferred term's weight by where a cluster's
                                        property lies among all members'.
                                      properties:
                                        name:
                                          type: string
                                          description: A key of status.properties, or resources.kubernetes-fleet.io/...
                                        sortOrder:
                                          type: string
                                          description: Descending prefers the largest value, and Ascending
                                            the smallest.
                                      required:
                                      - name
                                      - sortOrder
                              required:
                              - weight
                              - preference
                            maxItems: 100
                            description: For PickN only.
                  topologySpreadConstraints:
                    type: array
                    items:
                      type: object
                      description: Spreads the picks over the values of a label.
                      properties:
                        topologyKey:
                          type: string
                          maxLength: 317
                          pattern: ^(?:[a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          description: The label whose values are the domains.
                        maxSkew:
                          type: integer
                          minimum: 1
                          description: How many more picks one domain may have than another.
                          default: 1
                        whenUnsatisfiable:
                          type: string
                          enum:
                          - DoNotSchedule
                          - ScheduleAnyway
                          description: Whether a cluster that would exceed maxSkew is left out, or comes
                            last.
                          default: DoNotSchedule
                      required:
                      - topologyKey
                    maxItems: 100
                    description: For PickN only.
                  tolerations:
                    type: array
                    items:
                      type: object
                      description: Allows clusters that have a matching taint.
                      properties:
                        key:
                          type: string
                          maxLength: 317
                          description: The taint's key; empty for any.
                        operator:
                          type: string
                          enum:
                          - Equal
                          - Exists
                          description: Exists matches any value.
                          default: Equal
                        value:
                          type: string
                          maxLength: 63
                          description: The taint's value, for Equal.
                        effect:
                          type: string
                          enum:
                          - NoSchedule
                          description: The taint's effect.
                      x-kubernetes-validations:
                      - rule: 'self.operator == ''Exists'' ? !has(self.value) || self.value == '''' :
                          has(self.key) && self.key != '''''
                        message: Equal needs a key, and Exists takes no value
                    maxItems: 100
                    description: The taints to allow. They can only be added to.
                default: {}
              strategy:
                type: object
                description: How a change reaches the clusters.
                properties:
                  type:
                    type: string
                    enum:
                    - External
                    - RollingUpdate
                    description: Under External, only staged update runs change the clusters.
                    default: RollingUpdate
                  rollingUpdate:
                    type: object
                    description: 'The budgets of a rollout: counts, or percentages of the wanted clusters,
                      rounded up.'
                    properties:
                      maxUnavailable:
                        x-kubernetes-int-or-string: true
                        description: How many clusters may be not ready.
                        pattern: ^((100|[0-9]{1,2})%|[0-9]{1,9})$
                        minimum: 0
                        default: 25%
                      maxSurge:
                        x-kubernetes-int-or-string: true
                        description: How many extra clusters may have a copy.
                        pattern: ^((100|[0-9]{1,2})%|[0-9]{1,9})$
                        minimum: 0
                        default: 25%
                      unavailablePeriodSeconds:
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                        description: How long after being applied an untrackable object counts as ready.
                        default: 60
                    default: {}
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
                        description: ClientSideApply overwrites the placed fields. ServerSideApply fails
                          if another manager has one of them. ReportDiff only compares, and writes nothing.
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
                  deleteStrategy:
                    type: object
                    description: What happens to placed objects when the placement is deleted.
                    properties:
                      propagationPolicy:
                        type: string
                        enum:
                        - Abandon
                        - Delete
                        description: Abandon leaves them running.
                        default: Delete
                  reportBackStrategy:
                    type: object
                    description: Whether the status of placed objects is copied to the hub.
                    properties:
                      type:
                        type: string
                        enum:
                        - Disabled
                        - Mirror
                        description: Mirror copies it.
                        default: Disabled
                      destination:
                        type: string
                        enum:
                        - OriginalResource
                        - WorkAPI
                        description: WorkAPI is the Work's status. OriginalResource is the original's
                          too.
                x-kubernetes-validations:
                - rule: '!has(oldSelf.type) || oldSelf.type != ''External'' || self.type == ''External'''
                  message: type cannot change back from External; create another placement
                default: {}
              revisionHistoryLimit:
                type: integer
                minimum: 1
                maximum: 1000
                description: How many indexes of each kind of snapshot to keep.
                default: 10
              statusReportingScope:
                type: string
                enum:
                - ClusterScopeOnly
                - NamespaceAccessible
                description: NamespaceAccessible copies the status into the selected namespace.
                default: ClusterScopeOnly
            required:
            - resourceSelectors
            x-kubernetes-validations:
            - rule: self.statusReportingScope == oldSelf.statusReportingScope
              message: statusReportingScope cannot change; create another placement
            - rule: self.policy.placementType == oldSelf.policy.placementType
              message: policy.placementType cannot change; create another placement
            - rule: has(self.policy.numberOfClusters) == (self.policy.placementType == 'PickN')
              message: PickN needs policy.numberOfClusters, and no other type takes it
            - rule: self.policy.placementType == 'PickFixed' || !(has(self.policy.clusterNames) && size(self.policy.clusterNames)
                > 0)
              message: only PickFixed takes policy.clusterNames
            - rule: '!has(self.policy.clusterNames) || self.policy.clusterNames.all(name, self.policy.clusterNames.exists_one(other,
                other == name))'
              message: policy.clusterNames names a cluster twice; remove one
            - rule: self.policy.placementType != 'PickFixed' || !(has(self.policy.affinity) || (has(self.policy.tolerations)
                && size(self.policy.tolerations) > 0))
              message: PickFixed takes neither policy.affinity nor policy.tolerations
            - rule: self.policy.placementType == 'PickN' || !((has(self.policy.topologySpreadConstraints)
                && size(self.policy.topologySpreadConstraints) > 0) || has(self.policy.affinity) && has(self.policy.affinity.clusterAffinity)
                && (has(self.policy.affinity.clusterAffinity.preferredDuringSchedulingIgnoredDuringExecution)
                && size(self.policy.affinity.clusterAffinity.preferredDuringSchedulingIgnoredDuringExecution)
                > 0))
              message: only PickN takes policy.topologySpreadConstraints and preferred affinity terms
            - rule: '!has(oldSelf.policy.tolerations) || oldSelf.policy.tolerations.all(old, has(self.policy.tolerations)
                && old in self.policy.tolerations)'
              message: policy.tolerations can only be added to; keep those that are there
          status:
            type: object
            description: The rollout of one snapshot index. No field describes any other index.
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
                description: Its conditions so far.
              observedResourceIndex:
                type: string
                description: The index that this describes. It is empty if the clusters' differ.
              selectedResources:
                type: array
                items:
                  type: object
                  description: One placed object.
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
                  required:
                  - version
                  - kind
                  - name
                description: The objects in that snapshot.
              placementStatuses:
                type: array
                items:
                  type: object
                  description: One cluster's progress with the observed index.
                  properties:
                    clusterName:
                      type: string
                      description: Absent if no cluster could be found.
                    observedResourceIndex:
                      type: string
                      description: The index that it should get, or under External that of its binding.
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
                              description: One field that differs. A side that lacks the field is left
                                out.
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
                        description: An object that a cluster lacks, or has with other values, and that
                          was not applied.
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
                              description: One field that differs. A side that lacks the field is left
                                out.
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
                    applicableClusterResourceOverrides:
                      type: array
                      items:
                        type: string
                      description: The ClusterResourceOverrideSnapshots for the cluster.
                    applicableResourceOverrides:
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
                description: Each picked cluster, then each unfilled slot.
              clusterResourceSnapshots:
                type: array
                items:
                  type: string
                description: The names of that snapshot's parts, the master first.
        required:
        - spec
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: 'metadata.name becomes a label''s value: use at most 63 characters'
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: GEN
      jsonPath: .metadata.generation
      type: integer
    - name: TYPE
      jsonPath: .spec.policy.placementType
      type: string
      priority: 1
    - name: INDEX
      jsonPath: .status.observedResourceIndex
      type: string
    - name: SCHEDULED
      jsonPath: .status.conditions[?(@.type=="ClusterResourcePlacementScheduled")].status
      type: string
    - name: SCHEDULED-GEN
      jsonPath: .status.conditions[?(@.type=="ClusterResourcePlacementScheduled")].observedGeneration
      type: integer
    - name: WORK-SYNCHRONIZED
      jsonPath: .status.conditions[?(@.type=="ClusterResourcePlacementWorkSynchronized")].status
      type: string
      priority: 1
    - name: AVAILABLE
      jsonPath: .status.conditions[?(@.type=="ClusterResourcePlacementAvailable")].status
      type: string
    - name: AVAILABLE-GEN
      jsonPath: .status.conditions[?(@.type=="ClusterResourcePlacementAvailable")].observedGeneration
      type: integer
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
  - name: v1
    served: true
    storage: false
    schema:
      openAPIV3Schema:
        type: object
        description: Copies objects of the hub to member clusters, and keeps the copies up to date.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: What to place, where, and how fast.
            properties:
              resourceSelectors:
                type: array
                items:
                  type: object
                  description: 'Selects objects of one kind: by name, by labels, or else all.'
                  properties:
                    group:
                      type: string
                      maxLength: 253
                      description: The API group; "" for the core.
                    version:
                      type: string
                      maxLength: 63
                      description: The API version.
                    kind:
                      type: string
                      maxLength: 63
                      description: The kind.
                    name:
                      type: string
                      description: One object's name. It need not exist.
                    labelSelector:
                      type: object
                      description: Selects the objects that pass every test. With no tests it selects
                        all.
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
                    selectionScope:
                      type: string
                      enum:
                      - NamespaceOnly
                      - NamespaceWithResourceSelectors
                      - NamespaceWithResources
                      description: Whether a Namespace comes with all that is in it, with nothing, or
                        with what the other selectors match there.
                      default: NamespaceWithResources
                  required:
                  - group
                  - version
                  - kind
                  x-kubernetes-validations:
                  - rule: '!has(self.labelSelector) || !has(self.name) || self.name == '''''
                    message: give name or labelSelector, not both
                minItems: 1
                maxItems: 100
                description: No object may match more than one.
              policy:
                type: object
                description: Which clusters to place on.
                properties:
                  placementType:
                    type: string
                    enum:
                    - PickAll
                    - PickFixed
                    - PickN
                    description: All that qualify, the best few, or those named. It cannot change.
                    default: PickAll
                  numberOfClusters:
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                    description: How many, for PickN.
                  clusterNames:
                    type: array
                    items:
                      type: string
                      minLength: 1
                      maxLength: 63
                    maxItems: 100
                    description: Which, for PickFixed.
                  affinity:
                    type: object
                    description: Which clusters are allowed, and which are preferred.
                    properties:
                      clusterAffinity:
                        type: object
                        description: Requirements that apply when a cluster is picked, and are ignored
                          afterwards.
                        properties:
                          requiredDuringSchedulingIgnoredDuringExecution:
                            type: object
                            description: Selects the clusters that match any one term. With no terms it
                              selects all.
                            properties:
                              clusterSelectorTerms:
                                type: array
                                items:
                                  type: object
                                  description: A requirement that a cluster may match.
                                  properties:
                                    labelSelector:
                                      type: object
                                      description: Matches the MemberCluster's labels.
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
                                            - rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                                                && size(self.values) > 0)
                                              message: In and NotIn need values; Exists and DoesNotExist
                                                take none
                                          maxItems: 32
                                          description: Further tests.
                                    propertySelector:
                                      type: object
                                      description: Selects the clusters whose properties pass every test.
                                        It is for required terms.
                                      properties:
                                        matchExpressions:
                                          type: array
                                          items:
                                            type: object
                                            description: A test of one property. A cluster that lacks
                                              the property fails it.
                                            properties:
                                              name:
                                                type: string
                                                description: A key of status.properties, or resources.kubernetes-fleet.io/...
                                              operator:
                                                type: string
                                                description: Gt, Ge, Lt, Le, Eq or Ne.
                                              values:
                                                type: array
                                                items:
                                                  type: string
                                                description: One quantity, such as 3 or 16Gi.
                                            required:
                                            - name
                                            - operator
                                          maxItems: 100
                                          description: The tests.
                                    propertySorter:
                                      type: object
                                      description: Scales a preferred term's weight by where a cluster's
                                        property lies among all members'.
                                      properties:
                                        name:
                                          type: string
                                          description: A key of status.properties, or resources.kubernetes-fleet.io/...
                                        sortOrder:
                                          type: string
                                          description: Descending prefers the largest value, and Ascending
                                            the smallest.
                                      required:
                                      - name
                                      - sortOrder
                                maxItems: 10
                                description: The alternatives.
                            required:
                            - clusterSelectorTerms
                          preferredDuringSchedulingIgnoredDuringExecution:
                            type: array
                            items:
                              type: object
                              description: Adds a weight to the score of each cluster that matches.
                              properties:
                                weight:
                                  type: integer
                                  minimum: -100
                                  maximum: 100
                                  description: The weight.
                                preference:
                                  type: object
                                  description: A requirement that a cluster may match.
                                  properties:
                                    labelSelector:
                                      type: object
                                      description: Matches the MemberCluster's labels.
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
                                            - rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                                                && size(self.values) > 0)
                                              message: In and NotIn need values; Exists and DoesNotExist
                                                take none
                                          maxItems: 32
                                          description: Further tests.
                                    propertySelector:
                                      type: object
                                      description: Selects the clusters whose properties pass every test.
                                        It is for required terms.
                                      properties:
                                        matchExpressions:
                                          type: array
                                          items:
                                            type: object
                                            description: A test of one property. A cluster that lacks
                                              the property fails it.
                                            properties:
                                              name:
                                                type: string
                                                description: A key of status.properties, or resources.kubernetes-fleet.io/...
                                              operator:
                                                type: string
                                                description: Gt, Ge, Lt, Le, Eq or Ne.
                                              values:
                                                type: array
                                                items:
                                                  type: string
                                                description: One quantity, such as 3 or 16Gi.
                                            required:
                                            - name
                                            - operator
                                          maxItems: 100
                                          description: The tests.
                                    propertySorter:
                                      type: object
                                      description: Scales a preferred term's weight by where a cluster's
                                        property lies among all members'.
                                      properties:
                                        name:
                                          type: string
                                          description: A key of status.properties, or resources.kubernetes-fleet.io/...
                                        sortOrder:
                                          type: string
                                          description: Descending prefers the largest value, and Ascending
                                            the smallest.
                                      required:
                                      - name
                                      - sortOrder
                              required:
                              - weight
                              - preference
                            maxItems: 100
                            description: For PickN only.
                  topologySpreadConstraints:
                    type: array
                    items:
                      type: object
                      description: Spreads the picks over the values of a label.
                      properties:
                        topologyKey:
                          type: string
                          maxLength: 317
                          pattern: ^(?:[a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          description: The label whose values are the domains.
                        maxSkew:
                          type: integer
                          minimum: 1
                          description: How many more picks one domain may have than another.
                          default: 1
                        whenUnsatisfiable:
                          type: string
                          enum:
                          - DoNotSchedule
                          - ScheduleAnyway
                          description: Whether a cluster that would exceed maxSkew is left out, or comes
                            last.
                          default: DoNotSchedule
                      required:
                      - topologyKey
                    maxItems: 100
                    description: For PickN only.
                  tolerations:
                    type: array
                    items:
                      type: object
                      description: Allows clusters that have a matching taint.
                      properties:
                        key:
                          type: string
                          maxLength: 317
                          description: The taint's key; empty for any.
                        operator:
                          type: string
                          enum:
                          - Equal
                          - Exists
                          description: Exists matches any value.
                          default: Equal
                        value:
                          type: string
                          maxLength: 63
                          description: The taint's value, for Equal.
                        effect:
                          type: string
                          enum:
                          - NoSchedule
                          description: The taint's effect.
                      x-kubernetes-validations:
                      - rule: 'self.operator == ''Exists'' ? !has(self.value) || self.value == '''' :
                          has(self.key) && self.key != '''''
                        message: Equal needs a key, and Exists takes no value
                    maxItems: 100
                    description: The taints to allow. They can only be added to.
                default: {}
              strategy:
                type: object
                description: How a change reaches the clusters.
                properties:
                  type:
                    type: string
                    enum:
                    - External
                    - RollingUpdate
                    description: Under External, only staged update runs change the clusters.
                    default: RollingUpdate
                  rollingUpdate:
                    type: object
                    description: 'The budgets of a rollout: counts, or percentages of the wanted clusters,
                      rounded up.'
                    properties:
                      maxUnavailable:
                        x-kubernetes-int-or-string: true
                        description: How many clusters may be not ready.
                        pattern: ^((100|[0-9]{1,2})%|[0-9]{1,9})$
                        minimum: 0
                        default: 25%
                      maxSurge:
                        x-kubernetes-int-or-string: true
                        description: How many extra clusters may have a copy.
                        pattern: ^((100|[0-9]{1,2})%|[0-9]{1,9})$
                        minimum: 0
                        default: 25%
                      unavailablePeriodSeconds:
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                        description: How long after being applied an untrackable object counts as ready.
                        default: 60
                    default: {}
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
                        description: ClientSideApply overwrites the placed fields. ServerSideApply fails
                          if another manager has one of them. ReportDiff only compares, and writes nothing.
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
                  deleteStrategy:
                    type: object
                    description: What happens to placed objects when the placement is deleted.
                    properties:
                      propagationPolicy:
                        type: string
                        enum:
                        - Abandon
                        - Delete
                        description: Abandon leaves them running.
                        default: Delete
                  reportBackStrategy:
                    type: object
                    description: Whether the status of placed objects is copied to the hub.
                    properties:
                      type:
                        type: string
                        enum:
                        - Disabled
                        - Mirror
                        description: Mirror copies it.
                        default: Disabled
                      destination:
                        type: string
                        enum:
                        - OriginalResource
                        - WorkAPI
                        description: WorkAPI is the Work's status. OriginalResource is the original's
                          too.
                x-kubernetes-validations:
                - rule: '!has(oldSelf.type) || oldSelf.type != ''External'' || self.type == ''External'''
                  message: type cannot change back from External; create another placement
                default: {}
              revisionHistoryLimit:
                type: integer
                minimum: 1
                maximum: 1000
                description: How many indexes of each kind of snapshot to keep.
                default: 10
              statusReportingScope:
                type: string
                enum:
                - ClusterScopeOnly
                - NamespaceAccessible
                description: NamespaceAccessible copies the status into the selected namespace.
                default: ClusterScopeOnly
            required:
            - resourceSelectors
            x-kubernetes-validations:
            - rule: self.statusReportingScope == oldSelf.statusReportingScope
              message: statusReportingScope cannot change; create another placement
            - rule: self.policy.placementType == oldSelf.policy.placementType
              message: policy.placementType cannot change; create another placement
            - rule: has(self.policy.numberOfClusters) == (self.policy.placementType == 'PickN')
              message: PickN needs policy.numberOfClusters, and no other type takes it
            - rule: self.policy.placementType == 'PickFixed' || !(has(self.policy.clusterNames) && size(self.policy.clusterNames)
                > 0)
              message: only PickFixed takes policy.clusterNames
            - rule: '!has(self.policy.clusterNames) || self.policy.clusterNames.all(name, self.policy.clusterNames.exists_one(other,
                other == name))'
              message: policy.clusterNames names a cluster twice; remove one
            - rule: self.policy.placementType != 'PickFixed' || !(has(self.policy.affinity) || (has(self.policy.tolerations)
                && size(self.policy.tolerations) > 0))
              message: PickFixed takes neither policy.affinity nor policy.tolerations
            - rule: self.policy.placementType == 'PickN' || !((has(self.policy.topologySpreadConstraints)
                && size(self.policy.topologySpreadConstraints) > 0) || has(self.policy.affinity) && has(self.policy.affinity.clusterAffinity)
                && (has(self.policy.affinity.clusterAffinity.preferredDuringSchedulingIgnoredDuringExecution)
                && size(self.policy.affinity.clusterAffinity.preferredDuringSchedulingIgnoredDuringExecution)
                > 0))
              message: only PickN takes policy.topologySpreadConstraints and preferred affinity terms
            - rule: '!has(oldSelf.policy.tolerations) || oldSelf.policy.tolerations.all(old, has(self.policy.tolerations)
                && old in self.policy.tolerations)'
              message: policy.tolerations can only be added to; keep those that are there
          status:
            type: object
            description: The rollout of one snapshot index. No field describes any other index.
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
                description: Its conditions so far.
              observedResourceIndex:
                type: string
                description: The index that this describes. It is empty if the clusters' differ.
              selectedResources:
                type: array
                items:
                  type: object
                  description: One placed object.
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
                  required:
                  - version
                  - kind
                  - name
                description: The objects in that snapshot.
              placementStatuses:
                type: array
                items:
                  type: object
                  description: One cluster's progress with the observed index.
                  properties:
                    clusterName:
                      type: string
                      description: Absent if no cluster could be found.
                    observedResourceIndex:
                      type: string
                      description: The index that it should get, or under External that of its binding.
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
                              description: One field that differs. A side that lacks the field is left
                                out.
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
                        description: An object that a cluster lacks, or has with other values, and that
                          was not applied.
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
                              description: One field that differs. A side that lacks the field is left
                                out.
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
                    applicableClusterResourceOverrides:
                      type: array
                      items:
                        type: string
                      description: The ClusterResourceOverrideSnapshots for the cluster.
                    applicableResourceOverrides:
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
                description: Each picked cluster, then each unfilled slot.
              clusterResourceSnapshots:
                type: array
                items:
                  type: string
                description: The names of that snapshot's parts, the master first.
        required:
        - spec
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: 'metadata.name becomes a label''s value: use at most 63 characters'
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: GEN
      jsonPath: .metadata.generation
      type: integer
    - name: TYPE
      jsonPath: .spec.policy.placementType
      type: string
      priority: 1
    - name: INDEX
      jsonPath: .status.observedResourceIndex
      type: string
    - name: SCHEDULED
      jsonPath: .status.conditions[?(@.type=="ClusterResourcePlacementScheduled")].status
      type: string
    - name: SCHEDULED-GEN
      jsonPath: .status.conditions[?(@.type=="ClusterResourcePlacementScheduled")].observedGeneration
      type: integer
    - name: WORK-SYNCHRONIZED
      jsonPath: .status.conditions[?(@.type=="ClusterResourcePlacementWorkSynchronized")].status
      type: string
      priority: 1
    - name: AVAILABLE
      jsonPath: .status.conditions[?(@.type=="ClusterResourcePlacementAvailable")].status
      type: string
    - name: AVAILABLE-GEN
      jsonPath: .status.conditions[?(@.type=="ClusterResourcePlacementAvailable")].observedGeneration
      type: integer
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
