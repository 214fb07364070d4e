# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: approvalrequests.placement.kubernetes-fleet.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: placement.kubernetes-fleet.io
  scope: Namespaced
  names:
    kind: ApprovalRequest
    listKind: ApprovalRequestList
    plural: approvalrequests
    singular: approvalrequest
    shortNames:
    - areq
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
        description: Asks a person to let a StagedUpdateRun go on. See `kubebus approve`.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: What waits for the approval.
            properties:
              parentStageRollout:
                type: string
                maxLength: 253
                description: The run.
              targetStage:
                type: string
                maxLength: 253
                description: The stage.
            required:
            - parentStageRollout
            - targetStage
            x-kubernetes-validations:
            - rule: 'has(self.parentStageRollout) ? has(oldSelf.parentStageRollout) && self.parentStageRollout
                == oldSelf.parentStageRollout : !has(oldSelf.parentStageRollout)'
              message: parentStageRollout cannot change; create another object
            - rule: 'has(self.targetStage) ? has(oldSelf.targetStage) && self.targetStage == oldSelf.targetStage
                : !has(oldSelf.targetStage)'
              message: targetStage cannot change; create another object
          status:
            type: object
            description: A person sets Approved, at the request's generation. The run answers ApprovalAccepted.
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
                description: Its conditions so far.
        required:
        - spec
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: RUN
      jsonPath: .spec.parentStageRollout
      type: string
    - name: STAGE
      jsonPath: .spec.targetStage
      type: string
    - name: APPROVED
      jsonPath: .status.conditions[?(@.type=="Approved")].status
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
        description: Asks a person to let a StagedUpdateRun go on. See `kubebus approve`.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: What waits for the approval.
            properties:
              parentStageRollout:
                type: string
                maxLength: 253
                description: The run.
              targetStage:
                type: string
                maxLength: 253
                description: The stage.
            required:
            - parentStageRollout
            - targetStage
            x-kubernetes-validations:
            - rule: 'has(self.parentStageRollout) ? has(oldSelf.parentStageRollout) && self.parentStageRollout
                == oldSelf.parentStageRollout : !has(oldSelf.parentStageRollout)'
              message: parentStageRollout cannot change; create another object
            - rule: 'has(self.targetStage) ? has(oldSelf.targetStage) && self.targetStage == oldSelf.targetStage
                : !has(oldSelf.targetStage)'
              message: targetStage cannot change; create another object
          status:
            type: object
            description: A person sets Approved, at the request's generation. The run answers ApprovalAccepted.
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
                description: Its conditions so far.
        required:
        - spec
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: RUN
      jsonPath: .spec.parentStageRollout
      type: string
    - name: STAGE
      jsonPath: .spec.targetStage
      type: string
    - name: APPROVED
      jsonPath: .status.conditions[?(@.type=="Approved")].status
      type: string
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
