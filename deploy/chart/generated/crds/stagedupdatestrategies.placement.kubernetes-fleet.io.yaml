# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: stagedupdatestrategies.placement.kubernetes-fleet.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: placement.kubernetes-fleet.io
  scope: Namespaced
  names:
    kind: StagedUpdateStrategy
    listKind: StagedUpdateStrategyList
    plural: stagedupdatestrategies
    singular: stagedupdatestrategy
    shortNames:
    - sus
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
        description: The stages in which a StagedUpdateRun of the same namespace updates the clusters.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: The stages. Each cluster that the placement has picked must be in exactly one.
            properties:
              stages:
                type: array
                items:
                  type: object
                  description: Clusters that are updated together.
                  properties:
                    name:
                      type: string
                      maxLength: 63
                      pattern: ^[a-z0-9]+$
                      description: Unique in the strategy.
                    labelSelector:
                      type: object
                      description: Its clusters. {} takes all, and none takes none.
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
                    sortingLabelKey:
                      type: string
                      description: Orders the clusters by this integer label, and then by name.
                    maxConcurrency:
                      x-kubernetes-int-or-string: true
                      description: How many are updated at once. A percentage is rounded down, but not
                        to 0.
                      pattern: ^(100|[1-9][0-9]?)%$
                      minimum: 1
                      default: 1
                    beforeStageTasks:
                      type: array
                      items:
                        type: object
                        description: Something that a run waits for.
                        properties:
                          type:
                            type: string
                            enum:
                            - Approval
                            - TimedWait
                            description: What is waited for.
                          waitTime:
                            type: string
                            maxLength: 63
                            pattern: ^(?:(?:0|[1-9][0-9]*)(\.[0-9]+)?(?:s|m|h))+$
                            description: For TimedWait, such as 90s or 1h30m, from the last cluster's
                              success.
                        required:
                        - type
                        x-kubernetes-validations:
                        - rule: has(self.waitTime) == (self.type == 'TimedWait')
                          message: TimedWait needs a waitTime, and Approval takes none
                      maxItems: 1
                      description: At most one Approval.
                    afterStageTasks:
                      type: array
                      items:
                        type: object
                        description: Something that a run waits for.
                        properties:
                          type:
                            type: string
                            enum:
                            - Approval
                            - TimedWait
                            description: What is waited for.
                          waitTime:
                            type: string
                            maxLength: 63
                            pattern: ^(?:(?:0|[1-9][0-9]*)(\.[0-9]+)?(?:s|m|h))+$
                            description: For TimedWait, such as 90s or 1h30m, from the last cluster's
                              success.
                        required:
                        - type
                        x-kubernetes-validations:
                        - rule: has(self.waitTime) == (self.type == 'TimedWait')
                          message: TimedWait needs a waitTime, and Approval takes none
                      maxItems: 2
                      description: At most one of each type. They run side by side.
                  required:
                  - name
                  x-kubernetes-validations:
                  - rule: '!has(self.beforeStageTasks) || self.beforeStageTasks.all(t, t.type == ''Approval'')'
                    message: beforeStageTasks takes only an Approval
                maxItems: 31
                description: They run in order.
            required:
            - stages
        required:
        - spec
  - name: v1
    served: true
    storage: false
    schema:
      openAPIV3Schema:
        type: object
        description: The stages in which a StagedUpdateRun of the same namespace updates the clusters.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: The stages. Each cluster that the placement has picked must be in exactly one.
            properties:
              stages:
                type: array
                items:
                  type: object
                  description: Clusters that are updated together.
                  properties:
                    name:
                      type: string
                      maxLength: 63
                      pattern: ^[a-z0-9]+$
                      description: Unique in the strategy.
                    labelSelector:
                      type: object
                      description: Its clusters. {} takes all, and none takes none.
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
                    sortingLabelKey:
                      type: string
                      description: Orders the clusters by this integer label, and then by name.
                    maxConcurrency:
                      x-kubernetes-int-or-string: true
                      description: How many are updated at once. A percentage is rounded down, but not
                        to 0.
                      pattern: ^(100|[1-9][0-9]?)%$
                      minimum: 1
                      default: 1
                    beforeStageTasks:
                      type: array
                      items:
                        type: object
                        description: Something that a run waits for.
                        properties:
                          type:
                            type: string
                            enum:
                            - Approval
                            - TimedWait
                            description: What is waited for.
                          waitTime:
                            type: string
                            maxLength: 63
                            pattern: ^(?:(?:0|[1-9][0-9]*)(\.[0-9]+)?(?:s|m|h))+$
                            description: For TimedWait, such as 90s or 1h30m, from the last cluster's
                              success.
                        required:
                        - type
                        x-kubernetes-validations:
                        - rule: has(self.waitTime) == (self.type == 'TimedWait')
                          message: TimedWait needs a waitTime, and Approval takes none
                      maxItems: 1
                      description: At most one Approval.
                    afterStageTasks:
                      type: array
                      items:
                        type: object
                        description: Something that a run waits for.
                        properties:
                          type:
                            type: string
                            enum:
                            - Approval
                            - TimedWait
                            description: What is waited for.
                          waitTime:
                            type: string
                            maxLength: 63
                            pattern: ^(?:(?:0|[1-9][0-9]*)(\.[0-9]+)?(?:s|m|h))+$
                            description: For TimedWait, such as 90s or 1h30m, from the last cluster's
                              success.
                        required:
                        - type
                        x-kubernetes-validations:
                        - rule: has(self.waitTime) == (self.type == 'TimedWait')
                          message: TimedWait needs a waitTime, and Approval takes none
                      maxItems: 2
                      description: At most one of each type. They run side by side.
                  required:
                  - name
                  x-kubernetes-validations:
                  - rule: '!has(self.beforeStageTasks) || self.beforeStageTasks.all(t, t.type == ''Approval'')'
                    message: beforeStageTasks takes only an Approval
                maxItems: 31
                description: They run in order.
            required:
            - stages
        required:
        - spec
