# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterresourceoverrides.placement.kubernetes-fleet.io
  annotations:
    kubebus.dev/generated: 'true'
spec:
  group: placement.kubernetes-fleet.io
  scope: Cluster
  names:
    kind: ClusterResourceOverride
    listKind: ClusterResourceOverrideList
    plural: clusterresourceoverrides
    singular: clusterresourceoverride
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
        description: Changes or withholds placed cluster-scoped objects, or whole namespaces, on some
          clusters.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: Which cluster-scoped objects to change, and how. A Namespace covers what is in
              it.
            properties:
              clusterResourceSelectors:
                type: array
                items:
                  type: object
                  description: Names one placed object.
                  properties:
                    group:
                      type: string
                      maxLength: 253
                      description: The API group; "" for the core.
                    version:
                      type: string
                      maxLength: 63
                      description: The API version.
                    kind:
                      type: string
                      maxLength: 63
                      description: The kind.
                    name:
                      type: string
                      maxLength: 253
                      description: The object's name.
                    labelSelector:
                      type: object
                      description: It is refused.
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
                    selectionScope:
                      type: string
                      maxLength: 63
                      description: A Namespace covers what is in it, whatever this is.
                  required:
                  - group
                  - version
                  - kind
                  x-kubernetes-validations:
                  - rule: has(self.name) && self.name != '' && !has(self.labelSelector)
                    message: an override selects by name, and takes no labelSelector
                minItems: 1
                maxItems: 20
                description: The objects.
              policy:
                type: object
                description: What to change on which clusters.
                properties:
                  overrideRules:
                    type: array
                    items:
                      type: object
                      description: A change for some clusters. Without a clusterSelector it is for none.
                      properties:
                        clusterSelector:
                          type: object
                          description: Selects the clusters that match any one term. With no terms it
                            selects all.
                          properties:
                            clusterSelectorTerms:
                              type: array
                              items:
                                type: object
                                description: A requirement that a cluster may match.
                                properties:
                                  labelSelector:
                                    type: object
                                    description: Matches the MemberCluster's labels.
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
                                          - rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                                              && size(self.values) > 0)
                                            message: In and NotIn need values; Exists and DoesNotExist
                                              take none
                                        maxItems: 32
                                        description: Further tests.
                                  propertySelector:
                                    type: object
                                    description: Selects the clusters whose properties pass every test.
                                      It is for required terms.
                                    properties:
                                      matchExpressions:
                                        type: array
                                        items:
                                          type: object
                                          description: A test of one property. A cluster that lacks the
                                            property fails it.
                                          properties:
                                            name:
                                              type: string
                                              description: A key of status.properties, or resources.kubernetes-fleet.io/...
                                            operator:
                                              type: string
                                              description: Gt, Ge, Lt, Le, Eq or Ne.
                                            values:
                                              type: array
                                              items:
                                                type: string
                                              description: One quantity, such as 3 or 16Gi.
                                          required:
                                          - name
                                          - operator
                                        maxItems: 100
                                        description: The tests.
                                  propertySorter:
                                    type: object
                                    description: Scales a preferred term's weight by where a cluster's
                                      property lies among all members'.
                                    properties:
                                      name:
                                        type: string
                                        description: A key of status.properties, or resources.kubernetes-fleet.io/...
                                      sortOrder:
                                        type: string
                                        description: Descending prefers the largest value, and Ascending
                                          the smallest.
                                    required:
                                    - name
                                    - sortOrder
                              maxItems: 10
                              description: The alternatives.
                          required:
                          - clusterSelectorTerms
                        overrideType:
                          type: string
                          enum:
                          - Delete
                          - JSONPatch
                          description: Delete keeps the object off those clusters, and deletes their copies.
                          default: JSONPatch
                        jsonPatchOverrides:
                          type: array
                          items:
                            type: object
                            description: One operation of a JSON Patch (RFC 6902).
                            properties:
                              op:
                                type: string
                                enum:
                                - add
                                - remove
                                - replace
                                description: What to do.
                              path:
                                type: string
                                maxLength: 512
                                description: A JSON pointer. Write a / in a key as ~1.
                              value:
                                x-kubernetes-preserve-unknown-fields: true
                                description: Its text may have ${MEMBER-CLUSTER-NAME} and ${MEMBER-CLUSTER-LABEL-KEY-<key>}.
                            required:
                            - op
                            - path
                            x-kubernetes-validations:
                            - rule: self.path.matches(r'^(/[^/]*[^/\s][^/]*)+$')
                              message: path must start with / and have no blank segment
                            - rule: '!self.path.matches(''^/(kind|apiVersion|status|metadata)(/|$)'')
                                || self.path.matches(''^/metadata/(labels|annotations)(/|$)'')'
                              message: a patch may not change /kind, /apiVersion, /status, or /metadata
                                apart from its labels and annotations
                          maxItems: 20
                          description: For JSONPatch, in order.
                      x-kubernetes-validations:
                      - rule: (self.overrideType == 'JSONPatch') == (has(self.jsonPatchOverrides) && size(self.jsonPatchOverrides)
                          > 0)
                        message: JSONPatch needs jsonPatchOverrides, and Delete takes none
                      - rule: '!has(self.clusterSelector) || self.clusterSelector.clusterSelectorTerms.all(term,
                          has(term.labelSelector) && !has(term.propertySelector) && !has(term.propertySorter))'
                        message: each of clusterSelectorTerms needs a labelSelector, and takes nothing
                          else
                    minItems: 1
                    maxItems: 20
                    description: Every rule that matches runs, in order.
                required:
                - overrideRules
              placement:
                type: object
                description: The one placement that an override is for.
                properties:
                  name:
                    type: string
                    maxLength: 253
                    description: Its name.
                  scope:
                    type: string
                    enum:
                    - Cluster
                    - Namespaced
                    description: Cluster is a ClusterResourcePlacement, Namespaced a ResourcePlacement.
                    default: Cluster
                required:
                - name
            required:
            - clusterResourceSelectors
            - policy
            x-kubernetes-validations:
            - rule: 'has(self.placement) ? has(oldSelf.placement) && self.placement == oldSelf.placement
                : !has(oldSelf.placement)'
              message: placement cannot change; create another object
            - rule: self.clusterResourceSelectors.all(a, !has(a.name) || self.clusterResourceSelectors.exists_one(b,
                a.group == b.group && a.version == b.version && a.kind == b.kind && has(b.name) && a.name
                == b.name))
              message: clusterResourceSelectors names an object twice; remove one
            - rule: '!has(self.placement) || self.placement.scope == ''Cluster'''
              message: placement.scope must be Cluster; use a ResourceOverride for a ResourcePlacement
        required:
        - spec
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: 'metadata.name becomes a label''s value: use at most 63 characters'
    additionalPrinterColumns:
    - name: PLACEMENT
      jsonPath: .spec.placement.name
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
        description: Changes or withholds placed cluster-scoped objects, or whole namespaces, on some
          clusters.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: Which cluster-scoped objects to change, and how. A Namespace covers what is in
              it.
            properties:
              clusterResourceSelectors:
                type: array
                items:
                  type: object
                  description: Names one placed object.
                  properties:
                    group:
                      type: string
                      maxLength: 253
                      description: The API group; "" for the core.
                    version:
                      type: string
                      maxLength: 63
                      description: The API version.
                    kind:
                      type: string
                      maxLength: 63
                      description: The kind.
                    name:
                      type: string
                      maxLength: 253
                      description: The object's name.
                    labelSelector:
                      type: object
                      description: It is refused.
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
                    selectionScope:
                      type: string
                      maxLength: 63
                      description: A Namespace covers what is in it, whatever this is.
                  required:
                  - group
                  - version
                  - kind
                  x-kubernetes-validations:
                  - rule: has(self.name) && self.name != '' && !has(self.labelSelector)
                    message: an override selects by name, and takes no labelSelector
                minItems: 1
                maxItems: 20
                description: The objects.
              policy:
                type: object
                description: What to change on which clusters.
                properties:
                  overrideRules:
                    type: array
                    items:
                      type: object
                      description: A change for some clusters. Without a clusterSelector it is for none.
                      properties:
                        clusterSelector:
                          type: object
                          description: Selects the clusters that match any one term. With no terms it
                            selects all.
                          properties:
                            clusterSelectorTerms:
                              type: array
                              items:
                                type: object
                                description: A requirement that a cluster may match.
                                properties:
                                  labelSelector:
                                    type: object
                                    description: Matches the MemberCluster's labels.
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
                                          - rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                                              && size(self.values) > 0)
                                            message: In and NotIn need values; Exists and DoesNotExist
                                              take none
                                        maxItems: 32
                                        description: Further tests.
                                  propertySelector:
                                    type: object
                                    description: Selects the clusters whose properties pass every test.
                                      It is for required terms.
                                    properties:
                                      matchExpressions:
                                        type: array
                                        items:
                                          type: object
                                          description: A test of one property. A cluster that lacks the
                                            property fails it.
                                          properties:
                                            name:
                                              type: string
                                              description: A key of status.properties, or resources.kubernetes-fleet.io/...
                                            operator:
                                              type: string
                                              description: Gt, Ge, Lt, Le, Eq or Ne.
                                            values:
                                              type: array
                                              items:
                                                type: string
                                              description: One quantity, such as 3 or 16Gi.
                                          required:
                                          - name
                                          - operator
                                        maxItems: 100
                                        description: The tests.
                                  propertySorter:
                                    type: object
                                    description: Scales a preferred term's weight by where a cluster's
                                      property lies among all members'.
                                    properties:
                                      name:
                                        type: string
                                        description: A key of status.properties, or resources.kubernetes-fleet.io/...
                                      sortOrder:
                                        type: string
                                        description: Descending prefers the largest value, and Ascending
                                          the smallest.
                                    required:
                                    - name
                                    - sortOrder
                              maxItems: 10
                              description: The alternatives.
                          required:
                          - clusterSelectorTerms
                        overrideType:
                          type: string
                          enum:
                          - Delete
                          - JSONPatch
                          description: Delete keeps the object off those clusters, and deletes their copies.
                          default: JSONPatch
                        jsonPatchOverrides:
                          type: array
                          items:
                            type: object
                            description: One operation of a JSON Patch (RFC 6902).
                            properties:
                              op:
                                type: string
                                enum:
                                - add
                                - remove
                                - replace
                                description: What to do.
                              path:
                                type: string
                                maxLength: 512
                                description: A JSON pointer. Write a / in a key as ~1.
                              value:
                                x-kubernetes-preserve-unknown-fields: true
                                description: Its text may have ${MEMBER-CLUSTER-NAME} and ${MEMBER-CLUSTER-LABEL-KEY-<key>}.
                            required:
                            - op
                            - path
                            x-kubernetes-validations:
                            - rule: self.path.matches(r'^(/[^/]*[^/\s][^/]*)+$')
                              message: path must start with / and have no blank segment
                            - rule: '!self.path.matches(''^/(kind|apiVersion|status|metadata)(/|$)'')
                                || self.path.matches(''^/metadata/(labels|annotations)(/|$)'')'
                              message: a patch may not change /kind, /apiVersion, /status, or /metadata
                                apart from its labels and annotations
                          maxItems: 20
                          description: For JSONPatch, in order.
                      x-kubernetes-validations:
                      - rule: (self.overrideType == 'JSONPatch') == (has(self.jsonPatchOverrides) && size(self.jsonPatchOverrides)
                          > 0)
                        message: JSONPatch needs jsonPatchOverrides, and Delete takes none
                      - rule: '!has(self.clusterSelector) || self.clusterSelector.clusterSelectorTerms.all(term,
                          has(term.labelSelector) && !has(term.propertySelector) && !has(term.propertySorter))'
                        message: each of clusterSelectorTerms needs a labelSelector, and takes nothing
                          else
                    minItems: 1
                    maxItems: 20
                    description: Every rule that matches runs, in order.
                required:
                - overrideRules
              placement:
                type: object
                description: The one placement that an override is for.
                properties:
                  name:
                    type: string
                    maxLength: 253
                    description: Its name.
                  scope:
                    type: string
                    enum:
                    - Cluster
                    - Namespaced
                    description: Cluster is a ClusterResourcePlacement, Namespaced a ResourcePlacement.
                    default: Cluster
                required:
                - name
            required:
            - clusterResourceSelectors
            - policy
            x-kubernetes-validations:
            - rule: 'has(self.placement) ? has(oldSelf.placement) && self.placement == oldSelf.placement
                : !has(oldSelf.placement)'
              message: placement cannot change; create another object
            - rule: self.clusterResourceSelectors.all(a, !has(a.name) || self.clusterResourceSelectors.exists_one(b,
                a.group == b.group && a.version == b.version && a.kind == b.kind && has(b.name) && a.name
                == b.name))
              message: clusterResourceSelectors names an object twice; remove one
            - rule: '!has(self.placement) || self.placement.scope == ''Cluster'''
              message: placement.scope must be Cluster; use a ResourceOverride for a ResourcePlacement
        required:
        - spec
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: 'metadata.name becomes a label''s value: use at most 63 characters'
    additionalPrinterColumns:
    - name: PLACEMENT
      jsonPath: .spec.placement.name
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
        description: Changes or withholds placed cluster-scoped objects, or whole namespaces, on some
          clusters.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: Which cluster-scoped objects to change, and how. A Namespace covers what is in
              it.
            properties:
              clusterResourceSelectors:
                type: array
                items:
                  type: object
                  description: Names one placed object.
                  properties:
                    group:
                      type: string
                      maxLength: 253
                      description: The API group; "" for the core.
                    version:
                      type: string
                      maxLength: 63
                      description: The API version.
                    kind:
                      type: string
                      maxLength: 63
                      description: The kind.
                    name:
                      type: string
                      maxLength: 253
                      description: The object's name.
                    labelSelector:
                      type: object
                      description: It is refused.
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
                    selectionScope:
                      type: string
                      maxLength: 63
                      description: A Namespace covers what is in it, whatever this is.
                  required:
                  - group
                  - version
                  - kind
                  x-kubernetes-validations:
                  - rule: has(self.name) && self.name != '' && !has(self.labelSelector)
                    message: an override selects by name, and takes no labelSelector
                minItems: 1
                maxItems: 20
                description: The objects.
              policy:
                type: object
                description: What to change on which clusters.
                properties:
                  overrideRules:
                    type: array
                    items:
                      type: object
                      description: A change for some clusters. Without a clusterSelector it is for none.
                      properties:
                        clusterSelector:
                          type: object
                          description: Selects the clusters that match any one term. With no terms it
                            selects all.
                          properties:
                            clusterSelectorTerms:
                              type: array
                              items:
                                type: object
                                description: A requirement that a cluster may match.
                                properties:
                                  labelSelector:
                                    type: object
                                    description: Matches the MemberCluster's labels.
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
                                          - rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                                              && size(self.values) > 0)
                                            message: In and NotIn need values; Exists and DoesNotExist
                                              take none
                                        maxItems: 32
                                        description: Further tests.
                                  propertySelector:
                                    type: object
                                    description: Selects the clusters whose properties pass every test.
                                      It is for required terms.
                                    properties:
                                      matchExpressions:
                                        type: array
                                        items:
                                          type: object
                                          description: A test of one property. A cluster that lacks the
                                            property fails it.
                                          properties:
                                            name:
                                              type: string
                                              description: A key of status.properties, or resources.kubernetes-fleet.io/...
                                            operator:
                                              type: string
                                              description: Gt, Ge, Lt, Le, Eq or Ne.
                                            values:
                                              type: array
                                              items:
                                                type: string
                                              description: One quantity, such as 3 or 16Gi.
                                          required:
                                          - name
                                          - operator
                                        maxItems: 100
                                        description: The tests.
                                  propertySorter:
                                    type: object
                                    description: Scales a preferred term's weight by where a cluster's
                                      property lies among all members'.
                                    properties:
                                      name:
                                        type: string
                                        description: A key of status.properties, or resources.kubernetes-fleet.io/...
                                      sortOrder:
                                        type: string
                                        description: Descending prefers the largest value, and Ascending
                                          the smallest.
                                    required:
                                    - name
                                    - sortOrder
                              maxItems: 10
                              description: The alternatives.
                          required:
                          - clusterSelectorTerms
                        overrideType:
                          type: string
                          enum:
                          - Delete
                          - JSONPatch
                          description: Delete keeps the object off those clusters, and deletes their copies.
                          default: JSONPatch
                        jsonPatchOverrides:
                          type: array
                          items:
                            type: object
                            description: One operation of a JSON Patch (RFC 6902).
                            properties:
                              op:
                                type: string
                                enum:
                                - add
                                - remove
                                - replace
                                description: What to do.
                              path:
                                type: string
                                maxLength: 512
                                description: A JSON pointer. Write a / in a key as ~1.
                              value:
                                x-kubernetes-preserve-unknown-fields: true
                                description: Its text may have ${MEMBER-CLUSTER-NAME} and ${MEMBER-CLUSTER-LABEL-KEY-<key>}.
                            required:
                            - op
                            - path
                            x-kubernetes-validations:
                            - rule: self.path.matches(r'^(/[^/]*[^/\s][^/]*)+$')
                              message: path must start with / and have no blank segment
                            - rule: '!self.path.matches(''^/(kind|apiVersion|status|metadata)(/|$)'')
                                || self.path.matches(''^/metadata/(labels|annotations)(/|$)'')'
                              message: a patch may not change /kind, /apiVersion, /status, or /metadata
                                apart from its labels and annotations
                          maxItems: 20
                          description: For JSONPatch, in order.
                      x-kubernetes-validations:
                      - rule: (self.overrideType == 'JSONPatch') == (has(self.jsonPatchOverrides) && size(self.jsonPatchOverrides)
                          > 0)
                        message: JSONPatch needs jsonPatchOverrides, and Delete takes none
                      - rule: '!has(self.clusterSelector) || self.clusterSelector.clusterSelectorTerms.all(term,
                          has(term.labelSelector) && !has(term.propertySelector) && !has(term.propertySorter))'
                        message: each of clusterSelectorTerms needs a labelSelector, and takes nothing
                          else
                    minItems: 1
                    maxItems: 20
                    description: Every rule that matches runs, in order.
                required:
                - overrideRules
              placement:
                type: object
                description: The one placement that an override is for.
                properties:
                  name:
                    type: string
                    maxLength: 253
                    description: Its name.
                  scope:
                    type: string
                    enum:
                    - Cluster
                    - Namespaced
                    description: Cluster is a ClusterResourcePlacement, Namespaced a ResourcePlacement.
                    default: Cluster
                required:
                - name
            required:
            - clusterResourceSelectors
            - policy
            x-kubernetes-validations:
            - rule: 'has(self.placement) ? has(oldSelf.placement) && self.placement == oldSelf.placement
                : !has(oldSelf.placement)'
              message: placement cannot change; create another object
            - rule: self.clusterResourceSelectors.all(a, !has(a.name) || self.clusterResourceSelectors.exists_one(b,
                a.group == b.group && a.version == b.version && a.kind == b.kind && has(b.name) && a.name
                == b.name))
              message: clusterResourceSelectors names an object twice; remove one
            - rule: '!has(self.placement) || self.placement.scope == ''Cluster'''
              message: placement.scope must be Cluster; use a ResourceOverride for a ResourcePlacement
        required:
        - spec
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: 'metadata.name becomes a label''s value: use at most 63 characters'
    additionalPrinterColumns:
    - name: PLACEMENT
      jsonPath: .spec.placement.name
      type: string
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
