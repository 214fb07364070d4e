# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podtransitionrules.apps.kusionstack.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: apps.kusionstack.io
  scope: Namespaced
  names:
    kind: PodTransitionRule
    listKind: PodTransitionRuleList
    plural: podtransitionrules
    singular: podtransitionrule
    shortNames:
    - ptr
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        description: Limits which pods may be taken out of service.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: Which pods are held to which rules.
            properties:
              selector:
                type: object
                description: The pods that the rules protect.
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
              rules:
                type: array
                items:
                  type: object
                  description: One test that a pod must pass.
                  properties:
                    name:
                      type: string
                      minLength: 1
                      description: Names the rule in the status.
                    disabled:
                      type: boolean
                      description: Whether to ignore the rule.
                      default: false
                    stage:
                      type: string
                      enum:
                      - PostCheck
                      - PreCheck
                      description: Before a pod is drained, or before it returns to service.
                      default: PreCheck
                    filter:
                      type: object
                      description: Narrows one rule to some of the selected pods.
                      properties:
                        labelSelector:
                          type: object
                          description: The pods that the rule counts and applies to.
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
                          default: {}
                    availablePolicy:
                      type: object
                      description: Bounds on the selected pods, as counts or percentages. Both must hold.
                      properties:
                        maxUnavailableValue:
                          x-kubernetes-int-or-string: true
                          pattern: ^[0-9]{1,3}%$
                          description: The most that may be out of service, rounded up.
                        minAvailableValue:
                          x-kubernetes-int-or-string: true
                          pattern: ^[0-9]{1,3}%$
                          description: The fewest that stay in service, rounded down.
                        maxUnavailablePolicy:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          description: 'Not supported: a rule that has it rejects its pods.'
                        minAvailablePolicy:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          description: 'Not supported: a rule that has it rejects its pods.'
                      x-kubernetes-validations:
                      - rule: has(self.maxUnavailableValue) || has(self.minAvailableValue)
                        message: availablePolicy has no bound; give maxUnavailableValue or minAvailableValue
                      - rule: '!has(self.maxUnavailableValue) || (type(self.maxUnavailableValue) == int
                          ? self.maxUnavailableValue >= 0 : self.maxUnavailableValue.endsWith(''%''))'
                        message: maxUnavailableValue must be a count or a percentage, such as 1 or 25%
                      - rule: '!has(self.minAvailableValue) || (type(self.minAvailableValue) == int ?
                          self.minAvailableValue >= 0 : self.minAvailableValue.endsWith(''%''))'
                        message: minAvailableValue must be a count or a percentage, such as 1 or 25%
                    conditions:
                      type: array
                      items:
                        type: string
                      description: 'Not supported: a rule that has it rejects its pods.'
                    labelCheck:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      description: 'Not supported: a rule that has it rejects its pods.'
                    webhook:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      description: 'Not supported: a rule that has it rejects its pods.'
                  required:
                  - name
                maxItems: 64
                description: A pod must pass every one.
            required:
            - selector
          status:
            type: object
            description: The pods that the rules select, and their verdicts on those that wait.
            properties:
              targets:
                type: array
                items:
                  type: string
                description: The selected pods.
              details:
                type: array
                items:
                  type: object
                  description: A pod that is at a check.
                  properties:
                    name:
                      type: string
                      description: The pod.
                    stage:
                      type: string
                      description: PreCheck or PostCheck.
                    passed:
                      type: boolean
                      description: Whether it passes every rule.
                    passedRules:
                      type: array
                      items:
                        type: string
                      description: The rules that it passes.
                    rejectInfo:
                      type: array
                      items:
                        type: object
                        description: Why a pod waits.
                        properties:
                          ruleName:
                            type: string
                            description: The rule that it does not pass.
                          reason:
                            type: string
                            description: The cause, for people.
                      description: The others.
                description: Those at a check.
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
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: READY
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      type: string
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
