# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterstagedupdateruns.placement.kubernetes-fleet.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: placement.kubernetes-fleet.io
  scope: Cluster
  names:
    kind: ClusterStagedUpdateRun
    listKind: ClusterStagedUpdateRunList
    plural: clusterstagedupdateruns
    singular: clusterstagedupdaterun
    shortNames:
    - csur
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
        description: Rolls one snapshot of a ClusterResourcePlacement out, stage by stage.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: What to roll out, in which stages.
            properties:
              placementName:
                type: string
                maxLength: 255
                description: A placement whose strategy is External.
              stagedRolloutStrategyName:
                type: string
                maxLength: 255
                description: The stages.
              resourceSnapshotIndex:
                type: string
                maxLength: 63
                description: An earlier snapshot. By default a new one is taken.
              state:
                type: string
                enum:
                - Initialize
                - Run
                - Stop
                description: Initialize only plans. Stop lets the started clusters finish.
                default: Initialize
            required:
            - placementName
            - stagedRolloutStrategyName
            x-kubernetes-validations:
            - rule: 'has(self.placementName) ? has(oldSelf.placementName) && self.placementName == oldSelf.placementName
                : !has(oldSelf.placementName)'
              message: placementName cannot change; create another object
            - rule: 'has(self.stagedRolloutStrategyName) ? has(oldSelf.stagedRolloutStrategyName) && self.stagedRolloutStrategyName
                == oldSelf.stagedRolloutStrategyName : !has(oldSelf.stagedRolloutStrategyName)'
              message: stagedRolloutStrategyName cannot change; create another object
            - rule: 'has(self.resourceSnapshotIndex) ? has(oldSelf.resourceSnapshotIndex) && self.resourceSnapshotIndex
                == oldSelf.resourceSnapshotIndex : !has(oldSelf.resourceSnapshotIndex)'
              message: resourceSnapshotIndex cannot change; create another object
            - rule: 'oldSelf.state == ''Initialize'' ? self.state != ''Stop'' : self.state != ''Initialize'''
              message: state goes from Initialize to Run, and then between Run and Stop
          status:
            type: object
            description: The plan that initialization made, and how far the run has got with it.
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
              resourceSnapshotIndexUsed:
                type: string
                description: What it rolls out.
              policySnapshotIndexUsed:
                type: string
                description: What picked the clusters.
              policyObservedClusterCount:
                type: integer
                description: How many were picked.
              appliedStrategy:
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
                  serverSideApplyConfig:
                    type: object
                    description: Options of ServerSideApply.
                    properties:
                      force:
                        type: boolean
                        description: Take fields over from their other managers.
                  allowCoOwnership:
                    type: boolean
                    description: Apply to an object that has another owner on the member.
                  whenToTakeOver:
                    type: string
                    enum:
                    - Always
                    - IfNoDiff
                    - Never
                    description: Whether to adopt an object that the member already has.
                  whenToApply:
                    type: string
                    enum:
                    - Always
                    - IfNotDrifted
                    description: IfNotDrifted keeps a member's edit until the manifest changes.
                  comparisonOption:
                    type: string
                    enum:
                    - FullComparison
                    - PartialComparison
                    description: Whether to compare only the placed fields, or all.
              stagedUpdateStrategySnapshot:
                type: object
                description: The stages. Each cluster that the placement has picked must be in exactly
                  one.
                properties:
                  stages:
                    type: array
                    items:
                      type: object
                      description: Clusters that are updated together.
                      properties:
                        name:
                          type: string
                          maxLength: 63
                          pattern: ^[a-z0-9]+$
                          description: Unique in the strategy.
                        labelSelector:
                          type: object
                          description: Its clusters. {} takes all, and none takes none.
                          properties:
                            matchLabels:
                              type: object
                              additionalProperties:
                                type: string
                                maxLength: 63
                                pattern: ^(?:[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                              maxProperties: 128
                              description: Labels that must have these values.
                            matchExpressions:
                              type: array
                              items:
                                type: object
                                description: A test of one label.
                                properties:
                                  key:
                                    type: string
                                    maxLength: 317
                                    pattern: ^(?:[a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                    description: The label to test.
                                  operator:
                                    type: string
                                    enum:
                                    - DoesNotExist
                                    - Exists
                                    - In
                                    - NotIn
                                    description: How to test it.
                                  values:
                                    type: array
                                    items:
                                      type: string
                                      maxLength: 63
                                      pattern: ^(?:[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                    maxItems: 64
                                    description: The values for In and NotIn.
                                required:
                                - key
                                - operator
                                x-kubernetes-validations:
                                - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values)
                                    > 0)
                                  message: In and NotIn need values; Exists and DoesNotExist take none
                              maxItems: 32
                              description: Further tests.
                        sortingLabelKey:
                          type: string
                          description: Orders the clusters by this integer label, and then by name.
                        maxConcurrency:
                          x-kubernetes-int-or-string: true
                          description: How many are updated at once. A percentage is rounded down, but
                            not to 0.
                          pattern: ^(100|[1-9][0-9]?)%$
                          minimum: 1
                        beforeStageTasks:
                          type: array
                          items:
                            type: object
                            description: Something that a run waits for.
                            properties:
                              type:
                                type: string
                                enum:
                                - Approval
                                - TimedWait
                                description: What is waited for.
                              waitTime:
                                type: string
                                maxLength: 63
                                pattern: ^(?:(?:0|[1-9][0-9]*)(\.[0-9]+)?(?:s|m|h))+$
                                description: For TimedWait, such as 90s or 1h30m, from the last cluster's
                                  success.
                            required:
                            - type
                            x-kubernetes-validations:
                            - rule: has(self.waitTime) == (self.type == 'TimedWait')
                              message: TimedWait needs a waitTime, and Approval takes none
                          maxItems: 1
                          description: At most one Approval.
                        afterStageTasks:
                          type: array
                          items:
                            type: object
                            description: Something that a run waits for.
                            properties:
                              type:
                                type: string
                                enum:
                                - Approval
                                - TimedWait
                                description: What is waited for.
                              waitTime:
                                type: string
                                maxLength: 63
                                pattern: ^(?:(?:0|[1-9][0-9]*)(\.[0-9]+)?(?:s|m|h))+$
                                description: For TimedWait, such as 90s or 1h30m, from the last cluster's
                                  success.
                            required:
                            - type
                            x-kubernetes-validations:
                            - rule: has(self.waitTime) == (self.type == 'TimedWait')
                              message: TimedWait needs a waitTime, and Approval takes none
                          maxItems: 2
                          description: At most one of each type. They run side by side.
                      required:
                      - name
                      x-kubernetes-validations:
                      - rule: '!has(self.beforeStageTasks) || self.beforeStageTasks.all(t, t.type == ''Approval'')'
                        message: beforeStageTasks takes only an Approval
                    maxItems: 31
                    description: They run in order.
                required:
                - stages
              stagesStatus:
                type: array
                items:
                  type: object
                  description: One stage's progress.
                  properties:
                    stageName:
                      type: string
                      description: The stage.
                    clusters:
                      type: array
                      items:
                        type: object
                        description: One cluster's progress, in the conditions Started and Succeeded.
                        properties:
                          clusterName:
                            type: string
                            description: The MemberCluster.
                          clusterResourceOverrideSnapshots:
                            type: array
                            items:
                              type: string
                            description: The ClusterResourceOverrideSnapshots for the cluster.
                          resourceOverrideSnapshots:
                            type: array
                            items:
                              type: object
                              description: Names an object in a namespace.
                              properties:
                                namespace:
                                  type: string
                                  description: Its namespace.
                                name:
                                  type: string
                                  description: Its name.
                              required:
                              - namespace
                              - name
                            description: The ResourceOverrideSnapshots for the cluster.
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
                        - clusterName
                      description: Its clusters, in order.
                    beforeStageTaskStatus:
                      type: array
                      items:
                        type: object
                        description: One task's progress.
                        properties:
                          type:
                            type: string
                            enum:
                            - Approval
                            - TimedWait
                            description: What is waited for.
                          approvalRequestName:
                            type: string
                            description: 'For an Approval: its request.'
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
                        - type
                      description: Each of those tasks.
                    afterStageTaskStatus:
                      type: array
                      items:
                        type: object
                        description: One task's progress.
                        properties:
                          type:
                            type: string
                            enum:
                            - Approval
                            - TimedWait
                            description: What is waited for.
                          approvalRequestName:
                            type: string
                            description: 'For an Approval: its request.'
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
                        - type
                      description: Each of those tasks.
                    startTime:
                      type: string
                      format: date-time
                      description: When its clusters began.
                    endTime:
                      type: string
                      format: date-time
                      description: When it ended.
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
                  - stageName
                  - clusters
                description: Each stage.
              deletionStageStatus:
                type: object
                description: One stage's progress.
                properties:
                  stageName:
                    type: string
                    description: The stage.
                  clusters:
                    type: array
                    items:
                      type: object
                      description: One cluster's progress, in the conditions Started and Succeeded.
                      properties:
                        clusterName:
                          type: string
                          description: The MemberCluster.
                        clusterResourceOverrideSnapshots:
                          type: array
                          items:
                            type: string
                          description: The ClusterResourceOverrideSnapshots for the cluster.
                        resourceOverrideSnapshots:
                          type: array
                          items:
                            type: object
                            description: Names an object in a namespace.
                            properties:
                              namespace:
                                type: string
                                description: Its namespace.
                              name:
                                type: string
                                description: Its name.
                            required:
                            - namespace
                            - name
                          description: The ResourceOverrideSnapshots for the cluster.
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
                      - clusterName
                    description: Its clusters, in order.
                  beforeStageTaskStatus:
                    type: array
                    items:
                      type: object
                      description: One task's progress.
                      properties:
                        type:
                          type: string
                          enum:
                          - Approval
                          - TimedWait
                          description: What is waited for.
                        approvalRequestName:
                          type: string
                          description: 'For an Approval: its request.'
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
                      - type
                    description: Each of those tasks.
                  afterStageTaskStatus:
                    type: array
                    items:
                      type: object
                      description: One task's progress.
                      properties:
                        type:
                          type: string
                          enum:
                          - Approval
                          - TimedWait
                          description: What is waited for.
                        approvalRequestName:
                          type: string
                          description: 'For an Approval: its request.'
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
                      - type
                    description: Each of those tasks.
                  startTime:
                    type: string
                    format: date-time
                    description: When its clusters began.
                  endTime:
                    type: string
                    format: date-time
                    description: When it ended.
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
                - stageName
                - clusters
              inputUIDs:
                type: array
                items:
                  type: string
                description: The UIDs of the placement and the override snapshots, as names recur.
        required:
        - spec
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: 'metadata.name becomes a label''s value: use at most 63 characters'
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: PLACEMENT
      jsonPath: .spec.placementName
      type: string
    - name: INDEX
      jsonPath: .status.resourceSnapshotIndexUsed
      type: string
    - name: STATE
      jsonPath: .spec.state
      type: string
    - name: INITIALIZED
      jsonPath: .status.conditions[?(@.type=="Initialized")].status
      type: string
    - name: PROGRESSING
      jsonPath: .status.conditions[?(@.type=="Progressing")].reason
      type: string
    - name: SUCCEEDED
      jsonPath: .status.conditions[?(@.type=="Succeeded")].status
      type: string
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
    - name: STRATEGY
      jsonPath: .spec.stagedRolloutStrategyName
      type: string
      priority: 1
  - name: v1
    served: true
    storage: false
    schema:
      openAPIV3Schema:
        type: object
        description: Rolls one snapshot of a ClusterResourcePlacement out, stage by stage.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: What to roll out, in which stages.
            properties:
              placementName:
                type: string
                maxLength: 255
                description: A placement whose strategy is External.
              stagedRolloutStrategyName:
                type: string
                maxLength: 255
                description: The stages.
              resourceSnapshotIndex:
                type: string
                maxLength: 63
                description: An earlier snapshot. By default a new one is taken.
              state:
                type: string
                enum:
                - Initialize
                - Run
                - Stop
                description: Initialize only plans. Stop lets the started clusters finish.
                default: Initialize
            required:
            - placementName
            - stagedRolloutStrategyName
            x-kubernetes-validations:
            - rule: 'has(self.placementName) ? has(oldSelf.placementName) && self.placementName == oldSelf.placementName
                : !has(oldSelf.placementName)'
              message: placementName cannot change; create another object
            - rule: 'has(self.stagedRolloutStrategyName) ? has(oldSelf.stagedRolloutStrategyName) && self.stagedRolloutStrategyName
                == oldSelf.stagedRolloutStrategyName : !has(oldSelf.stagedRolloutStrategyName)'
              message: stagedRolloutStrategyName cannot change; create another object
            - rule: 'has(self.resourceSnapshotIndex) ? has(oldSelf.resourceSnapshotIndex) && self.resourceSnapshotIndex
                == oldSelf.resourceSnapshotIndex : !has(oldSelf.resourceSnapshotIndex)'
              message: resourceSnapshotIndex cannot change; create another object
            - rule: 'oldSelf.state == ''Initialize'' ? self.state != ''Stop'' : self.state != ''Initialize'''
              message: state goes from Initialize to Run, and then between Run and Stop
          status:
            type: object
            description: The plan that initialization made, and how far the run has got with it.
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
              resourceSnapshotIndexUsed:
                type: string
                description: What it rolls out.
              policySnapshotIndexUsed:
                type: string
                description: What picked the clusters.
              policyObservedClusterCount:
                type: integer
                description: How many were picked.
              appliedStrategy:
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
                  serverSideApplyConfig:
                    type: object
                    description: Options of ServerSideApply.
                    properties:
                      force:
                        type: boolean
                        description: Take fields over from their other managers.
                  allowCoOwnership:
                    type: boolean
                    description: Apply to an object that has another owner on the member.
                  whenToTakeOver:
                    type: string
                    enum:
                    - Always
                    - IfNoDiff
                    - Never
                    description: Whether to adopt an object that the member already has.
                  whenToApply:
                    type: string
                    enum:
                    - Always
                    - IfNotDrifted
                    description: IfNotDrifted keeps a member's edit until the manifest changes.
                  comparisonOption:
                    type: string
                    enum:
                    - FullComparison
                    - PartialComparison
                    description: Whether to compare only the placed fields, or all.
              stagedUpdateStrategySnapshot:
                type: object
                description: The stages. Each cluster that the placement has picked must be in exactly
                  one.
                properties:
                  stages:
                    type: array
                    items:
                      type: object
                      description: Clusters that are updated together.
                      properties:
                        name:
                          type: string
                          maxLength: 63
                          pattern: ^[a-z0-9]+$
                          description: Unique in the strategy.
                        labelSelector:
                          type: object
                          description: Its clusters. {} takes all, and none takes none.
                          properties:
                            matchLabels:
                              type: object
                              additionalProperties:
                                type: string
                                maxLength: 63
                                pattern: ^(?:[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                              maxProperties: 128
                              description: Labels that must have these values.
                            matchExpressions:
                              type: array
                              items:
                                type: object
                                description: A test of one label.
                                properties:
                                  key:
                                    type: string
                                    maxLength: 317
                                    pattern: ^(?:[a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                    description: The label to test.
                                  operator:
                                    type: string
                                    enum:
                                    - DoesNotExist
                                    - Exists
                                    - In
                                    - NotIn
                                    description: How to test it.
                                  values:
                                    type: array
                                    items:
                                      type: string
                                      maxLength: 63
                                      pattern: ^(?:[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                    maxItems: 64
                                    description: The values for In and NotIn.
                                required:
                                - key
                                - operator
                                x-kubernetes-validations:
                                - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values)
                                    > 0)
                                  message: In and NotIn need values; Exists and DoesNotExist take none
                              maxItems: 32
                              description: Further tests.
                        sortingLabelKey:
                          type: string
                          description: Orders the clusters by this integer label, and then by name.
                        maxConcurrency:
                          x-kubernetes-int-or-string: true
                          description: How many are updated at once. A percentage is rounded down, but
                            not to 0.
                          pattern: ^(100|[1-9][0-9]?)%$
                          minimum: 1
                        beforeStageTasks:
                          type: array
                          items:
                            type: object
                            description: Something that a run waits for.
                            properties:
                              type:
                                type: string
                                enum:
                                - Approval
                                - TimedWait
                                description: What is waited for.
                              waitTime:
                                type: string
                                maxLength: 63
                                pattern: ^(?:(?:0|[1-9][0-9]*)(\.[0-9]+)?(?:s|m|h))+$
                                description: For TimedWait, such as 90s or 1h30m, from the last cluster's
                                  success.
                            required:
                            - type
                            x-kubernetes-validations:
                            - rule: has(self.waitTime) == (self.type == 'TimedWait')
                              message: TimedWait needs a waitTime, and Approval takes none
                          maxItems: 1
                          description: At most one Approval.
                        afterStageTasks:
                          type: array
                          items:
                            type: object
                            description: Something that a run waits for.
                            properties:
                              type:
                                type: string
                                enum:
                                - Approval
                                - TimedWait
                                description: What is waited for.
                              waitTime:
                                type: string
                                maxLength: 63
                                pattern: ^(?:(?:0|[1-9][0-9]*)(\.[0-9]+)?(?:s|m|h))+$
                                description: For TimedWait, such as 90s or 1h30m, from the last cluster's
                                  success.
                            required:
                            - type
                            x-kubernetes-validations:
                            - rule: has(self.waitTime) == (self.type == 'TimedWait')
                              message: TimedWait needs a waitTime, and Approval takes none
                          maxItems: 2
                          description: At most one of each type. They run side by side.
                      required:
                      - name
                      x-kubernetes-validations:
                      - rule: '!has(self.beforeStageTasks) || self.beforeStageTasks.all(t, t.type == ''Approval'')'
                        message: beforeStageTasks takes only an Approval
                    maxItems: 31
                    description: They run in order.
                required:
                - stages
              stagesStatus:
                type: array
                items:
                  type: object
                  description: One stage's progress.
                  properties:
                    stageName:
                      type: string
                      description: The stage.
                    clusters:
                      type: array
                      items:
                        type: object
                        description: One cluster's progress, in the conditions Started and Succeeded.
                        properties:
                          clusterName:
                            type: string
                            description: The MemberCluster.
                          clusterResourceOverrideSnapshots:
                            type: array
                            items:
                              type: string
                            description: The ClusterResourceOverrideSnapshots for the cluster.
                          resourceOverrideSnapshots:
                            type: array
                            items:
                              type: object
                              description: Names an object in a namespace.
                              properties:
                                namespace:
                                  type: string
                                  description: Its namespace.
                                name:
                                  type: string
                                  description: Its name.
                              required:
                              - namespace
                              - name
                            description: The ResourceOverrideSnapshots for the cluster.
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
                        - clusterName
                      description: Its clusters, in order.
                    beforeStageTaskStatus:
                      type: array
                      items:
                        type: object
                        description: One task's progress.
                        properties:
                          type:
                            type: string
                            enum:
                            - Approval
                            - TimedWait
                            description: What is waited for.
                          approvalRequestName:
                            type: string
                            description: 'For an Approval: its request.'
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
                        - type
                      description: Each of those tasks.
                    afterStageTaskStatus:
                      type: array
                      items:
                        type: object
                        description: One task's progress.
                        properties:
                          type:
                            type: string
                            enum:
                            - Approval
                            - TimedWait
                            description: What is waited for.
                          approvalRequestName:
                            type: string
                            description: 'For an Approval: its request.'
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
                        - type
                      description: Each of those tasks.
                    startTime:
                      type: string
                      format: date-time
                      description: When its clusters began.
                    endTime:
                      type: string
                      format: date-time
                      description: When it ended.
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
                  - stageName
                  - clusters
                description: Each stage.
              deletionStageStatus:
                type: object
                description: One stage's progress.
                properties:
                  stageName:
                    type: string
                    description: The stage.
                  clusters:
                    type: array
                    items:
                      type: object
                      description: One cluster's progress, in the conditions Started and Succeeded.
                      properties:
                        clusterName:
                          type: string
                          description: The MemberCluster.
                        clusterResourceOverrideSnapshots:
                          type: array
                          items:
                            type: string
                          description: The ClusterResourceOverrideSnapshots for the cluster.
                        resourceOverrideSnapshots:
                          type: array
                          items:
                            type: object
                            description: Names an object in a namespace.
                            properties:
                              namespace:
                                type: string
                                description: Its namespace.
                              name:
                                type: string
                                description: Its name.
                            required:
                            - namespace
                            - name
                          description: The ResourceOverrideSnapshots for the cluster.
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
                      - clusterName
                    description: Its clusters, in order.
                  beforeStageTaskStatus:
                    type: array
                    items:
                      type: object
                      description: One task's progress.
                      properties:
                        type:
                          type: string
                          enum:
                          - Approval
                          - TimedWait
                          description: What is waited for.
                        approvalRequestName:
                          type: string
                          description: 'For an Approval: its request.'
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
                      - type
                    description: Each of those tasks.
                  afterStageTaskStatus:
                    type: array
                    items:
                      type: object
                      description: One task's progress.
                      properties:
                        type:
                          type: string
                          enum:
                          - Approval
                          - TimedWait
                          description: What is waited for.
                        approvalRequestName:
                          type: string
                          description: 'For an Approval: its request.'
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
                      - type
                    description: Each of those tasks.
                  startTime:
                    type: string
                    format: date-time
                    description: When its clusters began.
                  endTime:
                    type: string
                    format: date-time
                    description: When it ended.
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
                - stageName
                - clusters
              inputUIDs:
                type: array
                items:
                  type: string
                description: The UIDs of the placement and the override snapshots, as names recur.
        required:
        - spec
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: 'metadata.name becomes a label''s value: use at most 63 characters'
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: PLACEMENT
      jsonPath: .spec.placementName
      type: string
    - name: INDEX
      jsonPath: .status.resourceSnapshotIndexUsed
      type: string
    - name: STATE
      jsonPath: .spec.state
      type: string
    - name: INITIALIZED
      jsonPath: .status.conditions[?(@.type=="Initialized")].status
      type: string
    - name: PROGRESSING
      jsonPath: .status.conditions[?(@.type=="Progressing")].reason
      type: string
    - name: SUCCEEDED
      jsonPath: .status.conditions[?(@.type=="Succeeded")].status
      type: string
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
    - name: STRATEGY
      jsonPath: .spec.stagedRolloutStrategyName
      type: string
      priority: 1
  - name: v1alpha1
    served: true
    storage: false
    schema:
      openAPIV3Schema:
        type: object
        description: Rolls one snapshot of a ClusterResourcePlacement out, stage by stage.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: What to roll out, in which stages.
            properties:
              placementName:
                type: string
                maxLength: 255
                description: A placement whose strategy is External.
              stagedRolloutStrategyName:
                type: string
                maxLength: 255
                description: The stages.
              resourceSnapshotIndex:
                type: string
                maxLength: 63
                description: An earlier snapshot. By default a new one is taken.
              state:
                type: string
                enum:
                - Initialize
                - Run
                - Stop
                description: Initialize only plans. Stop lets the started clusters finish.
                default: Initialize
            required:
            - placementName
            - stagedRolloutStrategyName
            x-kubernetes-validations:
            - rule: 'has(self.placementName) ? has(oldSelf.placementName) && self.placementName == oldSelf.placementName
                : !has(oldSelf.placementName)'
              message: placementName cannot change; create another object
            - rule: 'has(self.stagedRolloutStrategyName) ? has(oldSelf.stagedRolloutStrategyName) && self.stagedRolloutStrategyName
                == oldSelf.stagedRolloutStrategyName : !has(oldSelf.stagedRolloutStrategyName)'
              message: stagedRolloutStrategyName cannot change; create another object
            - rule: 'has(self.resourceSnapshotIndex) ? has(oldSelf.resourceSnapshotIndex) && self.resourceSnapshotIndex
                == oldSelf.resourceSnapshotIndex : !has(oldSelf.resourceSnapshotIndex)'
              message: resourceSnapshotIndex cannot change; create another object
            - rule: 'oldSelf.state == ''Initialize'' ? self.state != ''Stop'' : self.state != ''Initialize'''
              message: state goes from Initialize to Run, and then between Run and Stop
          status:
            type: object
            description: The plan that initialization made, and how far the run has got with it.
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
              resourceSnapshotIndexUsed:
                type: string
                description: What it rolls out.
              policySnapshotIndexUsed:
                type: string
                description: What picked the clusters.
              policyObservedClusterCount:
                type: integer
                description: How many were picked.
              appliedStrategy:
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
                  serverSideApplyConfig:
                    type: object
                    description: Options of ServerSideApply.
                    properties:
                      force:
                        type: boolean
                        description: Take fields over from their other managers.
                  allowCoOwnership:
                    type: boolean
                    description: Apply to an object that has another owner on the member.
                  whenToTakeOver:
                    type: string
                    enum:
                    - Always
                    - IfNoDiff
                    - Never
                    description: Whether to adopt an object that the member already has.
                  whenToApply:
                    type: string
                    enum:
                    - Always
                    - IfNotDrifted
                    description: IfNotDrifted keeps a member's edit until the manifest changes.
                  comparisonOption:
                    type: string
                    enum:
                    - FullComparison
                    - PartialComparison
                    description: Whether to compare only the placed fields, or all.
              stagedUpdateStrategySnapshot:
                type: object
                description: The stages. Each cluster that the placement has picked must be in exactly
                  one.
                properties:
                  stages:
                    type: array
                    items:
                      type: object
                      description: Clusters that are updated together.
                      properties:
                        name:
                          type: string
                          maxLength: 63
                          pattern: ^[a-z0-9]+$
                          description: Unique in the strategy.
                        labelSelector:
                          type: object
                          description: Its clusters. {} takes all, and none takes none.
                          properties:
                            matchLabels:
                              type: object
                              additionalProperties:
                                type: string
                                maxLength: 63
                                pattern: ^(?:[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                              maxProperties: 128
                              description: Labels that must have these values.
                            matchExpressions:
                              type: array
                              items:
                                type: object
                                description: A test of one label.
                                properties:
                                  key:
                                    type: string
                                    maxLength: 317
                                    pattern: ^(?:[a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                    description: The label to test.
                                  operator:
                                    type: string
                                    enum:
                                    - DoesNotExist
                                    - Exists
                                    - In
                                    - NotIn
                                    description: How to test it.
                                  values:
                                    type: array
                                    items:
                                      type: string
                                      maxLength: 63
                                      pattern: ^(?:[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                    maxItems: 64
                                    description: The values for In and NotIn.
                                required:
                                - key
                                - operator
                                x-kubernetes-validations:
                                - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values)
                                    > 0)
                                  message: In and NotIn need values; Exists and DoesNotExist take none
                              maxItems: 32
                              description: Further tests.
                        sortingLabelKey:
                          type: string
                          description: Orders the clusters by this integer label, and then by name.
                        maxConcurrency:
                          x-kubernetes-int-or-string: true
                          description: How many are updated at once. A percentage is rounded down, but
                            not to 0.
                          pattern: ^(100|[1-9][0-9]?)%$
                          minimum: 1
                        beforeStageTasks:
                          type: array
                          items:
                            type: object
                            description: Something that a run waits for.
                            properties:
                              type:
                                type: string
                                enum:
                                - Approval
                                - TimedWait
                                description: What is waited for.
                              waitTime:
                                type: string
                                maxLength: 63
                                pattern: ^(?:(?:0|[1-9][0-9]*)(\.[0-9]+)?(?:s|m|h))+$
                                description: For TimedWait, such as 90s or 1h30m, from the last cluster's
                                  success.
                            required:
                            - type
                            x-kubernetes-validations:
                            - rule: has(self.waitTime) == (self.type == 'TimedWait')
                              message: TimedWait needs a waitTime, and Approval takes none
                          maxItems: 1
                          description: At most one Approval.
                        afterStageTasks:
                          type: array
                          items:
                            type: object
                            description: Something that a run waits for.
                            properties:
                              type:
                                type: string
                                enum:
                                - Approval
                                - TimedWait
                                description: What is waited for.
                              waitTime:
                                type: string
                                maxLength: 63
                                pattern: ^(?:(?:0|[1-9][0-9]*)(\.[0-9]+)?(?:s|m|h))+$
                                description: For TimedWait, such as 90s or 1h30m, from the last cluster's
                                  success.
                            required:
                            - type
                            x-kubernetes-validations:
                            - rule: has(self.waitTime) == (self.type == 'TimedWait')
                              message: TimedWait needs a waitTime, and Approval takes none
                          maxItems: 2
                          description: At most one of each type. They run side by side.
                      required:
                      - name
                      x-kubernetes-validations:
                      - rule: '!has(self.beforeStageTasks) || self.beforeStageTasks.all(t, t.type == ''Approval'')'
                        message: beforeStageTasks takes only an Approval
                    maxItems: 31
                    description: They run in order.
                required:
                - stages
              stagesStatus:
                type: array
                items:
                  type: object
                  description: One stage's progress.
                  properties:
                    stageName:
                      type: string
                      description: The stage.
                    clusters:
                      type: array
                      items:
                        type: object
                        description: One cluster's progress, in the conditions Started and Succeeded.
                        properties:
                          clusterName:
                            type: string
                            description: The MemberCluster.
                          clusterResourceOverrideSnapshots:
                            type: array
                            items:
                              type: string
                            description: The ClusterResourceOverrideSnapshots for the cluster.
                          resourceOverrideSnapshots:
                            type: array
                            items:
                              type: object
                              description: Names an object in a namespace.
                              properties:
                                namespace:
                                  type: string
                                  description: Its namespace.
                                name:
                                  type: string
                                  description: Its name.
                              required:
                              - namespace
                              - name
                            description: The ResourceOverrideSnapshots for the cluster.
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
                        - clusterName
                      description: Its clusters, in order.
                    beforeStageTaskStatus:
                      type: array
                      items:
                        type: object
                        description: One task's progress.
                        properties:
                          type:
                            type: string
                            enum:
                            - Approval
                            - TimedWait
                            description: What is waited for.
                          approvalRequestName:
                            type: string
                            description: 'For an Approval: its request.'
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
                        - type
                      description: Each of those tasks.
                    afterStageTaskStatus:
                      type: array
                      items:
                        type: object
                        description: One task's progress.
                        properties:
                          type:
                            type: string
                            enum:
                            - Approval
                            - TimedWait
                            description: What is waited for.
                          approvalRequestName:
                            type: string
                            description: 'For an Approval: its request.'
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
                        - type
                      description: Each of those tasks.
                    startTime:
                      type: string
                      format: date-time
                      description: When its clusters began.
                    endTime:
                      type: string
                      format: date-time
                      description: When it ended.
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
                  - stageName
                  - clusters
                description: Each stage.
              deletionStageStatus:
                type: object
                description: One stage's progress.
                properties:
                  stageName:
                    type: string
                    description: The stage.
                  clusters:
                    type: array
                    items:
                      type: object
                      description: One cluster's progress, in the conditions Started and Succeeded.
                      properties:
                        clusterName:
                          type: string
                          description: The MemberCluster.
                        clusterResourceOverrideSnapshots:
                          type: array
                          items:
                            type: string
                          description: The ClusterResourceOverrideSnapshots for the cluster.
                        resourceOverrideSnapshots:
                          type: array
                          items:
                            type: object
                            description: Names an object in a namespace.
                            properties:
                              namespace:
                                type: string
                                description: Its namespace.
                              name:
                                type: string
                                description: Its name.
                            required:
                            - namespace
                            - name
                          description: The ResourceOverrideSnapshots for the cluster.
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
                      - clusterName
                    description: Its clusters, in order.
                  beforeStageTaskStatus:
                    type: array
                    items:
                      type: object
                      description: One task's progress.
                      properties:
                        type:
                          type: string
                          enum:
                          - Approval
                          - TimedWait
                          description: What is waited for.
                        approvalRequestName:
                          type: string
                          description: 'For an Approval: its request.'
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
                      - type
                    description: Each of those tasks.
                  afterStageTaskStatus:
                    type: array
                    items:
                      type: object
                      description: One task's progress.
                      properties:
                        type:
                          type: string
                          enum:
                          - Approval
                          - TimedWait
                          description: What is waited for.
                        approvalRequestName:
                          type: string
                          description: 'For an Approval: its request.'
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
                      - type
                    description: Each of those tasks.
                  startTime:
                    type: string
                    format: date-time
                    description: When its clusters began.
                  endTime:
                    type: string
                    format: date-time
                    description: When it ended.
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
                - stageName
                - clusters
              inputUIDs:
                type: array
                items:
                  type: string
                description: The UIDs of the placement and the override snapshots, as names recur.
        required:
        - spec
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: 'metadata.name becomes a label''s value: use at most 63 characters'
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: PLACEMENT
      jsonPath: .spec.placementName
      type: string
    - name: INDEX
      jsonPath: .status.resourceSnapshotIndexUsed
      type: string
    - name: STATE
      jsonPath: .spec.state
      type: string
    - name: INITIALIZED
      jsonPath: .status.conditions[?(@.type=="Initialized")].status
      type: string
    - name: PROGRESSING
      jsonPath: .status.conditions[?(@.type=="Progressing")].reason
      type: string
    - name: SUCCEEDED
      jsonPath: .status.conditions[?(@.type=="Succeeded")].status
      type: string
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
    - name: STRATEGY
      jsonPath: .spec.stagedRolloutStrategyName
      type: string
      priority: 1
