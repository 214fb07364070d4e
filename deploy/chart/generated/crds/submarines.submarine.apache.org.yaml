# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: submarines.submarine.apache.org
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: submarine.apache.org
  scope: Namespaced
  names:
    kind: Submarine
    listKind: SubmarineList
    plural: submarines
    singular: submarine
    shortNames:
    - sm
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        description: An installation of Apache Submarine. A namespace holds one.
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
                  env:
                    type: array
                    items:
                      type: object
                      description: An environment variable, as in a container.
                      properties:
                        name:
                          type: string
                          description: Its name.
                        value:
                          type: string
                          description: Its value, unless valueFrom gives it.
                        valueFrom:
                          type: object
                          description: Where a variable's value comes from. Set one of these.
                          properties:
                            configMapKeyRef:
                              type: object
                              description: One key of a ConfigMap or Secret.
                              properties:
                                key:
                                  type: string
                                  description: The key.
                                name:
                                  type: string
                                  description: The object's name.
                                optional:
                                  type: boolean
                                  description: Whether it may be missing.
                                  default: false
                              required:
                              - key
                            secretKeyRef:
                              type: object
                              description: One key of a ConfigMap or Secret.
                              properties:
                                key:
                                  type: string
                                  description: The key.
                                name:
                                  type: string
                                  description: The object's name.
                                optional:
                                  type: boolean
                                  description: Whether it may be missing.
                                  default: false
                              required:
                              - key
                            fieldRef:
                              type: object
                              description: A field of the pod.
                              properties:
                                fieldPath:
                                  type: string
                                  description: Its path, such as status.podIP.
                                apiVersion:
                                  type: string
                                  description: The version that the path is written for.
                              required:
                              - fieldPath
                            resourceFieldRef:
                              type: object
                              description: A container's request or limit.
                              properties:
                                resource:
                                  type: string
                                  description: Its name, such as limits.memory.
                                containerName:
                                  type: string
                                  description: Defaults to the server's.
                                divisor:
                                  x-kubernetes-int-or-string: true
                                  description: The unit, such as 1Mi.
                              required:
                              - resource
                      required:
                      - name
                    description: More variables. They win over the built-in ones.
                default: {}
              database:
                type: object
                description: The MySQL database.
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
                default: {}
              tensorboard:
                type: object
                description: A tool that runs beside the server.
                properties:
                  enabled:
                    type: boolean
                    description: Whether it runs. Its data is kept either way.
                    default: true
                  storageSize:
                    type: string
                    description: The size of its volume, such as 10Gi. It can only grow.
                    default: '10Gi'
                  image:
                    type: string
                    description: Replaces the default image.
                default: {}
              mlflow:
                type: object
                description: A tool that runs beside the server.
                properties:
                  enabled:
                    type: boolean
                    description: Whether it runs. Its data is kept either way.
                    default: true
                  storageSize:
                    type: string
                    description: The size of its volume, such as 10Gi. It can only grow.
                    default: '10Gi'
                  image:
                    type: string
                    description: Replaces the default image.
                default: {}
              minio:
                type: object
                description: The MinIO object store.
                properties:
                  enabled:
                    type: boolean
                    description: Whether it runs. Its data is kept either way.
                    default: true
                  storageSize:
                    type: string
                    description: The size of its volume, such as 10Gi. It can only grow.
                    default: '10Gi'
                  image:
                    type: string
                    description: Replaces the default image.
                  accessKey:
                    type: string
                    description: 3 characters or more. If unset, one is generated.
                  secretKey:
                    type: string
                    description: 8 characters or more. If unset, one is generated.
                default: {}
              virtualservice:
                type: object
                description: The Istio VirtualService in front of the server and the tools.
                properties:
                  hosts:
                    type: array
                    items:
                      type: string
                    description: Defaults to all hosts.
                  gateways:
                    type: array
                    items:
                      type: string
                    description: As namespace/name. Defaults to submarine-gateway.
                default: {}
              common:
                type: object
                description: What the components share.
                properties:
                  image:
                    type: object
                    description: The images of the init containers, and what every pod pulls with.
                    properties:
                      mc:
                        type: string
                        description: The MinIO client, which creates buckets.
                      busybox:
                        type: string
                        description: Waits for the database.
                      pullSecrets:
                        type: array
                        items:
                          type: string
                        description: Image pull Secrets.
                    default: {}
                default: {}
              agent:
                type: object
                description: The agent, which records the progress of experiments in the database.
                properties:
                  image:
                    type: string
                    description: Replaces the default image.
                default: {}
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
