# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: federatedlearningjobs.sedna.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: sedna.io
  scope: Namespaced
  names:
    kind: FederatedLearningJob
    listKind: FederatedLearningJobList
    plural: federatedlearningjobs
    singular: federatedlearningjob
    shortNames:
    - fl
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        description: Trains one model on data that never leaves its nodes.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: The workers. An edit that changes any of their pods starts training again.
            properties:
              aggregationWorker:
                type: object
                description: Merges the trainers' results, round by round.
                properties:
                  model:
                    type: object
                    description: The Model that the job trains.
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
                required:
                - model
                - template
              trainingWorkers:
                type: array
                items:
                  type: object
                  description: Trains on one Dataset. The template, not the Dataset, chooses its node.
                  properties:
                    dataset:
                      type: object
                      description: The Dataset to train on.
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
                  required:
                  - dataset
                  - template
                description: 'The trainers: one or more.'
              pretrainedModel:
                type: object
                description: A Model to start from.
                properties:
                  name:
                    type: string
                    description: Its name.
                required:
                - name
              transmitter:
                type: object
                description: How weights travel. s3 wins if both are set.
                properties:
                  ws:
                    type: object
                    description: Sends weights over the connection to the aggregator. This is the default.
                  s3:
                    type: object
                    description: Sends weights through object storage.
                    properties:
                      aggDataPath:
                        type: string
                        description: The s3 URL under which they are kept.
                      credentialName:
                        type: string
                        description: The Secret that has the endpoint and the keys for an s3 URL.
                    required:
                    - aggDataPath
            required:
            - aggregationWorker
            - trainingWorkers
          status:
            type: object
            description: How far the job is. Counts are of the current spec's pods that are not terminating.
            properties:
              phase:
                type: string
                description: Pending, Running, Succeeded or Failed. The last two are final.
              startTime:
                type: string
                format: date-time
                description: When the controller first saw it.
              completionTime:
                type: string
                format: date-time
                description: When it succeeded.
              active:
                type: integer
                description: Pods that have not finished.
              succeeded:
                type: integer
                description: Pods that have succeeded.
              failed:
                type: integer
                description: Pods that have failed.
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
    - name: PHASE
      jsonPath: .status.phase
      type: string
    - name: ACTIVE
      jsonPath: .status.active
      type: integer
    - name: SUCCEEDED
      jsonPath: .status.succeeded
      type: integer
    - name: FAILED
      jsonPath: .status.failed
      type: integer
    - name: ROUND
      jsonPath: .status.conditions[?(@.type=="Training")].message
      type: string
      priority: 1
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
