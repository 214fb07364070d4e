# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: multiclusterservices.networking.karmada.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: networking.karmada.io
  scope: Namespaced
  names:
    kind: MultiClusterService
    listKind: MultiClusterServiceList
    plural: multiclusterservices
    singular: multiclusterservice
    shortNames:
    - mcs
    categories:
    - karmada-io
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        description: Lets consumer clusters reach the pods of the same-named Service in provider clusters.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: Which clusters serve the Service, and which use it.
            properties:
              types:
                type: array
                items:
                  type: string
                  enum:
                  - CrossCluster
                  - LoadBalancer
                minItems: 1
                maxItems: 8
                description: CrossCluster shares endpoints. LoadBalancer is left to another provider.
              providerClusters:
                type: array
                items:
                  type: object
                  description: A Cluster. It need not exist yet.
                  properties:
                    name:
                      type: string
                      maxLength: 48
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      description: Its name.
                  required:
                  - name
                maxItems: 1000
                description: Whose endpoints are shared. Empty means every Cluster.
              consumerClusters:
                type: array
                items:
                  type: object
                  description: A Cluster. It need not exist yet.
                  properties:
                    name:
                      type: string
                      maxLength: 48
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      description: Its name.
                  required:
                  - name
                maxItems: 1000
                description: Who gets the endpoints. Empty means every Cluster.
              serviceProvisionClusters:
                type: array
                items:
                  type: string
                  maxLength: 48
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                maxItems: 1000
                description: The providers, if providerClusters is empty. Deprecated.
              serviceConsumptionClusters:
                type: array
                items:
                  type: string
                  maxLength: 48
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                maxItems: 1000
                description: The consumers, if consumerClusters is empty. Deprecated.
              range:
                type: object
                description: The oldest, deprecated form of consumerClusters.
                properties:
                  clusterNames:
                    type: array
                    items:
                      type: string
                      maxLength: 48
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    maxItems: 1000
                    description: The consumers.
              ports:
                type: array
                items:
                  type: object
                  description: One of the Service's ports.
                  properties:
                    port:
                      type: integer
                      minimum: 1
                      maximum: 65535
                      description: Its number.
                    name:
                      type: string
                      maxLength: 63
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                      description: Its name.
                  required:
                  - port
                maxItems: 128
                description: 'Filters nothing: all of the Service''s ports are shared.'
            required:
            - types
            x-kubernetes-validations:
            - rule: self.types.all(each, each == self.types[0])
              message: 'spec.types has two types: choose CrossCluster or LoadBalancer'
            - rule: self.types == oldSelf.types
              message: 'spec.types cannot change: delete the MultiClusterService and create it again'
            - rule: '!has(self.ports) || self.ports.all(p, !has(p.name) || p.name == '''' || self.ports.exists_one(q,
                has(q.name) && q.name == p.name))'
              message: 'spec.ports has one name twice: rename or remove a port'
          status:
            type: object
            description: Whether the Service is applied, and whether the providers' endpoints are dispatched.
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
                description: ServiceApplied, and EndpointSliceDispatched once a slice is collected.
              loadBalancer:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: For the provider of the LoadBalancer type to fill in.
              observedGeneration:
                type: integer
                description: The newest generation that every writing service has seen.
        required:
        - spec
        x-kubernetes-validations:
        - rule: self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')
          message: 'metadata.name must be a Service''s: use at most 63 characters, and no dot'
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: TYPE
      jsonPath: .spec.types[0]
      type: string
    - name: APPLIED
      jsonPath: .status.conditions[?(@.type=="ServiceApplied")].status
      type: string
    - name: DISPATCHED
      jsonPath: .status.conditions[?(@.type=="EndpointSliceDispatched")].status
      type: string
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
