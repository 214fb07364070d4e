# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jointinferenceservices.sedna.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: sedna.io
  scope: Namespaced
  names:
    kind: JointInferenceService
    listKind: JointInferenceServiceList
    plural: jointinferenceservices
    singular: jointinferenceservice
    shortNames:
    - ji
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        description: Inference at the edge, which hands hard samples to a bigger model in the cloud.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: The two workers.
            properties:
              edgeWorker:
                type: object
                description: Runs the small model, close to the data.
                properties:
                  model:
                    type: object
                    description: The small Model.
                    properties:
                      name:
                        type: string
                        description: Its name.
                    required:
                    - name
                  hardExampleMining:
                    type: object
                    description: How the edge worker chooses the samples that it sends to the cloud.
                    properties:
                      name:
                        type: string
                        description: The algorithm, as the worker's image knows it.
                      parameters:
                        type: array
                        items:
                          type: object
                          description: A metric or a parameter.
                          properties:
                            key:
                              type: string
                              description: Its name.
                            value:
                              type: string
                              description: Its value, as text.
                          required:
                          - key
                          - value
                        description: The algorithm's parameters.
                    required:
                    - name
                  template:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    description: The worker's pod template.
                  hpa:
                    type: object
                    description: A HorizontalPodAutoscaler for the worker. The fields are those of autoscaling/v2.
                    properties:
                      maxReplicas:
                        type: integer
                        description: The most replicas.
                      minReplicas:
                        type: integer
                        description: The fewest replicas.
                      metrics:
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        description: What to scale on.
                      behavior:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        description: How fast to scale.
                    required:
                    - maxReplicas
                    x-kubernetes-validations:
                    - rule: self.maxReplicas >= 1 && (!has(self.minReplicas) || self.minReplicas <= self.maxReplicas)
                      message: maxReplicas is below 1 or below minReplicas; raise it
                required:
                - model
                - hardExampleMining
                - template
              cloudWorker:
                type: object
                description: Runs the big model, for the samples that the small one finds hard.
                properties:
                  model:
                    type: object
                    description: The big Model.
                    properties:
                      name:
                        type: string
                        description: Its name.
                    required:
                    - name
                  template:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    description: The worker's pod template.
                  hpa:
                    type: object
                    description: A HorizontalPodAutoscaler for the worker. The fields are those of autoscaling/v2.
                    properties:
                      maxReplicas:
                        type: integer
                        description: The most replicas.
                      minReplicas:
                        type: integer
                        description: The fewest replicas.
                      metrics:
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        description: What to scale on.
                      behavior:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        description: How fast to scale.
                    required:
                    - maxReplicas
                    x-kubernetes-validations:
                    - rule: self.maxReplicas >= 1 && (!has(self.minReplicas) || self.minReplicas <= self.maxReplicas)
                      message: maxReplicas is below 1 or below minReplicas; raise it
                required:
                - model
                - template
            required:
            - edgeWorker
            - cloudWorker
          status:
            type: object
            description: How the workers are doing. Exactly one of Pending, Running and Failed is True.
            properties:
              startTime:
                type: string
                format: date-time
                description: When the controller first saw it.
              active:
                type: integer
                description: Deployments with an available replica.
              failed:
                type: integer
                description: Deployments that cannot make progress.
              metrics:
                type: array
                items:
                  type: object
                  description: A metric or a parameter.
                  properties:
                    key:
                      type: string
                      description: Its name.
                    value:
                      type: string
                      description: Its value, as text.
                  required:
                  - key
                  - value
                description: The edge worker's latest report, by key.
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
    - name: STATE
      jsonPath: .status.conditions[?(@.status=="True")].type
      type: string
    - name: REASON
      jsonPath: .status.conditions[?(@.status=="True")].reason
      type: string
    - name: ACTIVE
      jsonPath: .status.active
      type: integer
    - name: FAILED
      jsonPath: .status.failed
      type: integer
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
