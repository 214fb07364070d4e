# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: models.sedna.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: sedna.io
  scope: Namespaced
  names:
    kind: Model
    listKind: ModelList
    plural: models
    singular: model
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        description: A model that workers load or train.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: Where the model is.
            properties:
              url:
                type: string
                description: An absolute path on the worker's node, or an s3, http or https URL to download.
                  Any other URL reaches the worker as it is.
              format:
                type: string
                description: The file format, for people and other tools.
              credentialName:
                type: string
                description: The Secret that has the endpoint and the keys for an s3 URL.
              device_soc_versions:
                type: array
                items:
                  type: string
                description: The chips that it runs on, for other tools.
            required:
            - url
            - format
          status:
            type: object
            description: What training has measured.
            properties:
              updateTime:
                type: string
                format: date-time
                description: When a node's agent received the metrics.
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
                description: The latest from a trainer, by key.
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
    - name: FORMAT
      jsonPath: .spec.format
      type: string
    - name: URL
      jsonPath: .spec.url
      type: string
    - name: UPDATED
      jsonPath: .status.updateTime
      type: date
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
