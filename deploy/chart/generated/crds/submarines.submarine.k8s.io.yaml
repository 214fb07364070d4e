# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: submarines.submarine.k8s.io
  annotations:
    kubebus.dev/generated: 'true'
    api-approved.kubernetes.io: unapproved
spec:
  group: submarine.k8s.io
  scope: Namespaced
  names:
    kind: Submarine
    listKind: SubmarineList
    plural: submarines
    singular: submarine
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        description: An installation of Apache Submarine, in its API of 2021. A namespace holds one.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: The components to run.
            properties:
              version:
                type: string
                description: The release, which chooses the default images.
              server:
                type: object
                description: The Submarine server.
                properties:
                  image:
                    type: string
                    description: Replaces the default image.
                  replicas:
                    type: integer
                    description: How many pods to run.
                    minimum: 1
                    format: int32
                    default: 1
                default: {}
              database:
                type: object
                description: The MySQL database. Its replicas share one data directory.
                properties:
                  image:
                    type: string
                    description: Replaces the default image.
                  storageSize:
                    type: string
                    description: The size of its volume, such as 10Gi. It can only grow.
                    default: '1Gi'
                  mysqlRootPasswordSecret:
                    type: string
                    description: A Secret with the key MYSQL_ROOT_PASSWORD. If unset, one is generated.
                  replicas:
                    type: integer
                    description: How many pods to run.
                    minimum: 1
                    format: int32
                    default: 1
                default: {}
              tensorboard:
                type: object
                description: A tool beside the server. This API runs TensorBoard, but not MLflow.
                properties:
                  enabled:
                    type: boolean
                    description: Whether it runs. Its data is kept either way.
                    default: true
                  storageSize:
                    type: string
                    description: The size of its volume, such as 10Gi. It can only grow.
                    default: '10Gi'
                default: {}
              mlflow:
                type: object
                description: A tool beside the server. This API runs TensorBoard, but not MLflow.
                properties:
                  enabled:
                    type: boolean
                    description: Whether it runs. Its data is kept either way.
                    default: true
                  storageSize:
                    type: string
                    description: The size of its volume, such as 10Gi. It can only grow.
                    default: '10Gi'
              storage:
                type: object
                description: Where the data is kept. If unset, in volumes of the default storage class.
                properties:
                  storageType:
                    type: string
                    description: host or nfs.
                    enum:
                    - host
                    - nfs
                  hostPath:
                    type: string
                    description: 'For host: a folder on the node.'
                  nfsIP:
                    type: string
                    description: 'For nfs: the server.'
                  nfsPath:
                    type: string
                    description: 'For nfs: the exported path.'
            required:
            - version
          status:
            type: object
            description: What runs now.
            properties:
              availableServerReplicas:
                type: integer
                description: Available server pods.
              availableDatabaseReplicas:
                type: integer
                description: Available database pods.
              submarineState:
                type: object
                description: The installation as a whole.
                properties:
                  state:
                    type: string
                    description: CREATING, RUNNING or FAILED.
                  errorMessage:
                    type: string
                    description: Why it is FAILED.
                required:
                - state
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
      jsonPath: .status.submarineState.state
      type: string
    - name: VERSION
      jsonPath: .spec.version
      type: string
    - name: SERVERS
      jsonPath: .status.availableServerReplicas
      type: integer
    - name: DATABASES
      jsonPath: .status.availableDatabaseReplicas
      type: integer
    - name: ERROR
      jsonPath: .status.submarineState.errorMessage
      type: string
      priority: 1
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
