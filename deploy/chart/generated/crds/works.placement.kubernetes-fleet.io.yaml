# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: works.placement.kubernetes-fleet.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: placement.kubernetes-fleet.io
  scope: Namespaced
  names:
    kind: Work
    listKind: WorkList
    plural: works
    singular: work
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
        description: Objects for the member in whose namespace it is.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: The objects, and how to apply them.
            properties:
              workload:
                type: object
                description: What goes to the member.
                properties:
                  manifests:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    description: Whole Kubernetes objects.
                default: {}
              applyStrategy:
                type: object
                description: How objects are written to a member.
                properties:
                  type:
                    type: string
                    enum:
                    - ClientSideApply
                    - ReportDiff
                    - ServerSideApply
                    description: ClientSideApply overwrites the placed fields. ServerSideApply fails if
                      another manager has one of them. ReportDiff only compares, and writes nothing.
                    default: ClientSideApply
                  serverSideApplyConfig:
                    type: object
                    description: Options of ServerSideApply.
                    properties:
                      force:
                        type: boolean
                        description: Take fields over from their other managers.
                        default: false
                    default: {}
                  allowCoOwnership:
                    type: boolean
                    description: Apply to an object that has another owner on the member.
                    default: false
                  whenToTakeOver:
                    type: string
                    enum:
                    - Always
                    - IfNoDiff
                    - Never
                    description: Whether to adopt an object that the member already has.
                    default: Always
                  whenToApply:
                    type: string
                    enum:
                    - Always
                    - IfNotDrifted
                    description: IfNotDrifted keeps a member's edit until the manifest changes.
                    default: Always
                  comparisonOption:
                    type: string
                    enum:
                    - FullComparison
                    - PartialComparison
                    description: Whether to compare only the placed fields, or all.
                    default: PartialComparison
                default: {}
              reportBackStrategy:
                type: object
                description: Whether the status of placed objects is copied to the hub.
                properties:
                  type:
                    type: string
                    enum:
                    - Disabled
                    - Mirror
                    description: Mirror copies it.
                    default: Disabled
                  destination:
                    type: string
                    enum:
                    - OriginalResource
                    - WorkAPI
                    description: WorkAPI is the Work's status. OriginalResource is the original's too.
            default: {}
          status:
            type: object
            description: Whether all manifests are Applied and Available, or else DiffReported.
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
                description: What the member last reported.
              manifestConditions:
                type: array
                items:
                  type: object
                  description: Whether one manifest is Applied and Available, or else DiffReported.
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
                      description: What the member last reported.
                    identifier:
                      type: object
                      description: One manifest of a Work.
                      properties:
                        ordinal:
                          type: integer
                          description: Its place among the manifests, from 0.
                        group:
                          type: string
                          description: Its API group.
                        version:
                          type: string
                          description: Its API version.
                        kind:
                          type: string
                          description: Its kind.
                        resource:
                          type: string
                          description: The plural under which the member serves it.
                        namespace:
                          type: string
                          description: Its namespace, if it has one.
                        name:
                          type: string
                          description: Its name.
                      required:
                      - ordinal
                    driftDetails:
                      type: object
                      description: How an object has changed on the member.
                      properties:
                        observationTime:
                          type: string
                          format: date-time
                          description: When these values were first seen.
                        firstDriftedObservedTime:
                          type: string
                          format: date-time
                          description: When the object began to differ.
                        observedInMemberClusterGeneration:
                          type: integer
                          description: The object's generation on the member.
                        observedDrifts:
                          type: array
                          items:
                            type: object
                            description: One field that differs. A side that lacks the field is left out.
                            properties:
                              path:
                                type: string
                                description: The field, as a JSON pointer.
                              valueInHub:
                                type: string
                                description: Its value in the manifest.
                              valueInMember:
                                type: string
                                description: Its value on the member.
                            required:
                            - path
                          description: Up to 100 fields that differ.
                      required:
                      - observationTime
                      - firstDriftedObservedTime
                    diffDetails:
                      type: object
                      description: How the member's object differs from the manifest.
                      properties:
                        observationTime:
                          type: string
                          format: date-time
                          description: When these values were first seen.
                        firstDiffedObservedTime:
                          type: string
                          format: date-time
                          description: When the object began to differ.
                        observedInMemberClusterGeneration:
                          type: integer
                          description: The object's generation on the member.
                        observedDiffs:
                          type: array
                          items:
                            type: object
                            description: One field that differs. A side that lacks the field is left out.
                            properties:
                              path:
                                type: string
                                description: The field, as a JSON pointer.
                              valueInHub:
                                type: string
                                description: Its value in the manifest.
                              valueInMember:
                                type: string
                                description: Its value on the member.
                            required:
                            - path
                          description: Up to 100 fields that differ.
                      required:
                      - observationTime
                      - firstDiffedObservedTime
                    backReportedStatus:
                      type: object
                      description: The status that an object has on the member.
                      properties:
                        observationTime:
                          type: string
                          format: date-time
                          description: When this status was first seen.
                        observedStatus:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          description: Its apiVersion, kind and status.
                      required:
                      - observationTime
                  required:
                  - identifier
                description: Each manifest. Of over 250, only 250 that fail or have details.
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: APPLIED
      jsonPath: .status.conditions[?(@.type=="Applied")].status
      type: string
    - name: AVAILABLE
      jsonPath: .status.conditions[?(@.type=="Available")].status
      type: string
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
  - name: v1
    served: true
    storage: false
    schema:
      openAPIV3Schema:
        type: object
        description: Objects for the member in whose namespace it is.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: The objects, and how to apply them.
            properties:
              workload:
                type: object
                description: What goes to the member.
                properties:
                  manifests:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    description: Whole Kubernetes objects.
                default: {}
              applyStrategy:
                type: object
                description: How objects are written to a member.
                properties:
                  type:
                    type: string
                    enum:
                    - ClientSideApply
                    - ReportDiff
                    - ServerSideApply
                    description: ClientSideApply overwrites the placed fields. ServerSideApply fails if
                      another manager has one of them. ReportDiff only compares, and writes nothing.
                    default: ClientSideApply
                  serverSideApplyConfig:
                    type: object
                    description: Options of ServerSideApply.
                    properties:
                      force:
                        type: boolean
                        description: Take fields over from their other managers.
                        default: false
                    default: {}
                  allowCoOwnership:
                    type: boolean
                    description: Apply to an object that has another owner on the member.
                    default: false
                  whenToTakeOver:
                    type: string
                    enum:
                    - Always
                    - IfNoDiff
                    - Never
                    description: Whether to adopt an object that the member already has.
                    default: Always
                  whenToApply:
                    type: string
                    enum:
                    - Always
                    - IfNotDrifted
                    description: IfNotDrifted keeps a member's edit until the manifest changes.
                    default: Always
                  comparisonOption:
                    type: string
                    enum:
                    - FullComparison
                    - PartialComparison
                    description: Whether to compare only the placed fields, or all.
                    default: PartialComparison
                default: {}
              reportBackStrategy:
                type: object
                description: Whether the status of placed objects is copied to the hub.
                properties:
                  type:
                    type: string
                    enum:
                    - Disabled
                    - Mirror
                    description: Mirror copies it.
                    default: Disabled
                  destination:
                    type: string
                    enum:
                    - OriginalResource
                    - WorkAPI
                    description: WorkAPI is the Work's status. OriginalResource is the original's too.
            default: {}
          status:
            type: object
            description: Whether all manifests are Applied and Available, or else DiffReported.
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
                description: What the member last reported.
              manifestConditions:
                type: array
                items:
                  type: object
                  description: Whether one manifest is Applied and Available, or else DiffReported.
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
                      description: What the member last reported.
                    identifier:
                      type: object
                      description: One manifest of a Work.
                      properties:
                        ordinal:
                          type: integer
                          description: Its place among the manifests, from 0.
                        group:
                          type: string
                          description: Its API group.
                        version:
                          type: string
                          description: Its API version.
                        kind:
                          type: string
                          description: Its kind.
                        resource:
                          type: string
                          description: The plural under which the member serves it.
                        namespace:
                          type: string
                          description: Its namespace, if it has one.
                        name:
                          type: string
                          description: Its name.
                      required:
                      - ordinal
                    driftDetails:
                      type: object
                      description: How an object has changed on the member.
                      properties:
                        observationTime:
                          type: string
                          format: date-time
                          description: When these values were first seen.
                        firstDriftedObservedTime:
                          type: string
                          format: date-time
                          description: When the object began to differ.
                        observedInMemberClusterGeneration:
                          type: integer
                          description: The object's generation on the member.
                        observedDrifts:
                          type: array
                          items:
                            type: object
                            description: One field that differs. A side that lacks the field is left out.
                            properties:
                              path:
                                type: string
                                description: The field, as a JSON pointer.
                              valueInHub:
                                type: string
                                description: Its value in the manifest.
                              valueInMember:
                                type: string
                                description: Its value on the member.
                            required:
                            - path
                          description: Up to 100 fields that differ.
                      required:
                      - observationTime
                      - firstDriftedObservedTime
                    diffDetails:
                      type: object
                      description: How the member's object differs from the manifest.
                      properties:
                        observationTime:
                          type: string
                          format: date-time
                          description: When these values were first seen.
                        firstDiffedObservedTime:
                          type: string
                          format: date-time
                          description: When the object began to differ.
                        observedInMemberClusterGeneration:
                          type: integer
                          description: The object's generation on the member.
                        observedDiffs:
                          type: array
                          items:
                            type: object
                            description: One field that differs. A side that lacks the field is left out.
                            properties:
                              path:
                                type: string
                                description: The field, as a JSON pointer.
                              valueInHub:
                                type: string
                                description: Its value in the manifest.
                              valueInMember:
                                type: string
                                description: Its value on the member.
                            required:
                            - path
                          description: Up to 100 fields that differ.
                      required:
                      - observationTime
                      - firstDiffedObservedTime
                    backReportedStatus:
                      type: object
                      description: The status that an object has on the member.
                      properties:
                        observationTime:
                          type: string
                          format: date-time
                          description: When this status was first seen.
                        observedStatus:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          description: Its apiVersion, kind and status.
                      required:
                      - observationTime
                  required:
                  - identifier
                description: Each manifest. Of over 250, only 250 that fail or have details.
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: APPLIED
      jsonPath: .status.conditions[?(@.type=="Applied")].status
      type: string
    - name: AVAILABLE
      jsonPath: .status.conditions[?(@.type=="Available")].status
      type: string
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
