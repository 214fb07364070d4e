# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterresourceplacementevictions.placement.kubernetes-fleet.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: placement.kubernetes-fleet.io
  scope: Cluster
  names:
    kind: ClusterResourcePlacementEviction
    listKind: ClusterResourcePlacementEvictionList
    plural: clusterresourceplacementevictions
    singular: clusterresourceplacementeviction
    shortNames:
    - crpe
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
        description: Removes a placement's objects from one cluster. It is judged once, and never retried.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: What to take off which cluster.
            properties:
              placementName:
                type: string
                minLength: 1
                maxLength: 255
                description: The ClusterResourcePlacement.
              clusterName:
                type: string
                maxLength: 255
                description: The MemberCluster.
            required:
            - placementName
            - clusterName
            x-kubernetes-validations:
            - rule: 'has(self.placementName) ? has(oldSelf.placementName) && self.placementName == oldSelf.placementName
                : !has(oldSelf.placementName)'
              message: placementName cannot change; create another object
            - rule: 'has(self.clusterName) ? has(oldSelf.clusterName) && self.clusterName == oldSelf.clusterName
                : !has(oldSelf.clusterName)'
              message: clusterName cannot change; create another object
          status:
            type: object
            description: The verdict, in the conditions Valid and Executed.
            properties:
              observedGeneration:
                type: integer
                description: The newest generation that every writing service has seen.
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
                description: Its conditions so far.
        required:
        - spec
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: PLACEMENT
      jsonPath: .spec.placementName
      type: string
    - name: CLUSTER
      jsonPath: .spec.clusterName
      type: string
    - name: VALID
      jsonPath: .status.conditions[?(@.type=="Valid")].status
      type: string
    - name: EXECUTED
      jsonPath: .status.conditions[?(@.type=="Executed")].status
      type: string
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
  - name: v1alpha1
    served: true
    storage: false
    schema:
      openAPIV3Schema:
        type: object
        description: Removes a placement's objects from one cluster. It is judged once, and never retried.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: What to take off which cluster.
            properties:
              placementName:
                type: string
                minLength: 1
                maxLength: 255
                description: The ClusterResourcePlacement.
              clusterName:
                type: string
                maxLength: 255
                description: The MemberCluster.
            required:
            - placementName
            - clusterName
            x-kubernetes-validations:
            - rule: 'has(self.placementName) ? has(oldSelf.placementName) && self.placementName == oldSelf.placementName
                : !has(oldSelf.placementName)'
              message: placementName cannot change; create another object
            - rule: 'has(self.clusterName) ? has(oldSelf.clusterName) && self.clusterName == oldSelf.clusterName
                : !has(oldSelf.clusterName)'
              message: clusterName cannot change; create another object
          status:
            type: object
            description: The verdict, in the conditions Valid and Executed.
            properties:
              observedGeneration:
                type: integer
                description: The newest generation that every writing service has seen.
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
                description: Its conditions so far.
        required:
        - spec
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: PLACEMENT
      jsonPath: .spec.placementName
      type: string
    - name: CLUSTER
      jsonPath: .spec.clusterName
      type: string
    - name: VALID
      jsonPath: .status.conditions[?(@.type=="Valid")].status
      type: string
    - name: EXECUTED
      jsonPath: .status.conditions[?(@.type=="Executed")].status
      type: string
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
