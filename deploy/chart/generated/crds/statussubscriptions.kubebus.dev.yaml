# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: statussubscriptions.kubebus.dev
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: kubebus.dev
  scope: Namespaced
  names:
    kind: StatusSubscription
    listKind: StatusSubscriptionList
    plural: statussubscriptions
    singular: statussubscription
    shortNames:
    - ssub
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        description: Posts the status changes of objects in its own namespace to an HTTP endpoint.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: Which changes to send, and where.
            properties:
              resources:
                type: array
                items:
                  type: string
                  maxLength: 317
                  pattern: ^[a-z0-9]+([-.]+[a-z0-9]+)*$
                minItems: 1
                maxItems: 16
                description: 'Namespaced kinds on the status feed, by full name: deployments.apps.'
              sink:
                type: object
                description: Where notifications are posted.
                properties:
                  url:
                    type: string
                    maxLength: 2048
                    description: An http or https URL, unless the Secret has the URL.
                  format:
                    type: string
                    enum:
                    - Alertmanager
                    - CloudEvents
                    - Slack
                    description: The form of the request's body.
                    default: CloudEvents
                  secretRef:
                    type: object
                    description: A Secret in the same namespace, with one or more of the keys url, headers
                      and signingKey.
                    properties:
                      name:
                        type: string
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        description: Its name.
                    required:
                    - name
                x-kubernetes-validations:
                - rule: (has(self.url) && self.url != '') || has(self.secretRef)
                  message: the sink has no URL; give url, or a secretRef whose Secret has the key url
                - rule: '!has(self.url) || self.url == '''' || self.url.matches(''^https?://[^/?#@]+([/?#]|$)'')'
                  message: url must begin with https:// or http:// and have no login; put a login in the
                    Secret
              conditions:
                type: array
                items:
                  type: string
                  minLength: 1
                  maxLength: 316
                maxItems: 16
                description: Send only when one of these conditions changes. By default, any change.
              selector:
                type: object
                description: Only the objects with these labels.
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
            required:
            - resources
            - sink
          status:
            type: object
            description: How delivery is going. Ready is False while the sink fails.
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
                description: Ready, Reconciling and Stalled.
              pending:
                type: integer
                description: Notifications that are queued while the sink fails.
              lastDeliveryTime:
                type: string
                format: date-time
                description: When the sink last accepted one, to about 10 s.
              observedGeneration:
                type: integer
                description: The newest generation that every writing service has seen.
            default:
              observedGeneration: 0
        required:
        - spec
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: FORMAT
      jsonPath: .spec.sink.format
      type: string
    - name: READY
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      type: string
    - name: REASON
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
      type: string
    - name: PENDING
      jsonPath: .status.pending
      type: integer
    - name: LAST-DELIVERY
      jsonPath: .status.lastDeliveryTime
      type: date
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
