# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: datasets.sedna.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: sedna.io
  scope: Namespaced
  names:
    kind: Dataset
    listKind: DatasetList
    plural: datasets
    singular: dataset
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        description: Samples that a trainer learns from.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: Where the samples are.
            properties:
              url:
                type: string
                description: An absolute path on the worker's node, or an s3, http or https URL to download.
                  Any other URL reaches the worker as it is.
              format:
                type: string
                description: The file format. Only txt and csv are counted.
              nodeName:
                type: string
                description: The node whose agent counts the samples.
              credentialName:
                type: string
                description: The Secret that has the endpoint and the keys for an s3 URL.
            required:
            - url
            - format
            - nodeName
          status:
            type: object
            description: What the node's agent has counted.
            properties:
              updateTime:
                type: string
                format: date-time
                description: When the count last changed.
              numberOfSamples:
                type: integer
                description: The samples in the file, without a header or blank lines.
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
    - name: NODE
      jsonPath: .spec.nodeName
      type: string
    - name: SAMPLES
      jsonPath: .status.numberOfSamples
      type: integer
    - name: URL
      jsonPath: .spec.url
      type: string
      priority: 1
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
