# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterschedulingpolicysnapshots.placement.kubernetes-fleet.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: placement.kubernetes-fleet.io
  scope: Cluster
  names:
    kind: ClusterSchedulingPolicySnapshot
    listKind: ClusterSchedulingPolicySnapshotList
    plural: clusterschedulingpolicysnapshots
    singular: clusterschedulingpolicysnapshot
    shortNames:
    - csps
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
        description: A placement's policy at one time.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: The policy without numberOfClusters, which is in an annotation.
            properties:
              policyHash:
                type: string
                description: Its SHA-256 in hex, then in base64.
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
            required:
            - policyHash
          status:
            type: object
            description: The scheduler's decisions under the policy.
            properties:
              observedCRPGeneration:
                type: integer
                description: The placement's generation when it was scheduled.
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
              targetClusters:
                type: array
                items:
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
                        affinityScore:
                          type: integer
                          description: From the preferred terms.
                  required:
                  - clusterName
                  - selected
                  - reason
                maxItems: 1000
                description: The picked clusters, and up to 20 rejected ones.
        required:
        - spec
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: LATEST
      jsonPath: .metadata.labels.kubernetes-fleet\.io/is-latest-snapshot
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
        description: A placement's policy at one time.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: The policy without numberOfClusters, which is in an annotation.
            properties:
              policyHash:
                type: string
                description: Its SHA-256 in hex, then in base64.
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
            required:
            - policyHash
          status:
            type: object
            description: The scheduler's decisions under the policy.
            properties:
              observedCRPGeneration:
                type: integer
                description: The placement's generation when it was scheduled.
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
              targetClusters:
                type: array
                items:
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
                        affinityScore:
                          type: integer
                          description: From the preferred terms.
                  required:
                  - clusterName
                  - selected
                  - reason
                maxItems: 1000
                description: The picked clusters, and up to 20 rejected ones.
        required:
        - spec
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: LATEST
      jsonPath: .metadata.labels.kubernetes-fleet\.io/is-latest-snapshot
      type: string
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
