# Written by `make generate`.
asyncapi: '3.0.0'
info:
  title: The kubebus status feed
  version: '1'
  description: In a subject's tokens a dot is `_`, and any other character outside `[A-Za-z0-9-]` is `%XX`.
    Later releases may add fields.
defaultContentType: application/cloudevents+json
channels:
  status:
    address: kubebus.status.{cluster}.{group}.{plural}.{namespace}.{name}
    description: Live changes. Stream `kubebus_status_<cluster>` keeps each object's last.
    parameters:
      cluster:
        description: 'The cluster''s name: `hub` unless set.'
      group:
        description: The API group; `core` for the core group, `kubebus` for services' liveness.
      plural:
        description: The resource's plural name.
      namespace:
        description: The object's namespace, or `_` if it has none.
      name:
        description: The object's name.
    messages:
      changed:
        $ref: '#/components/messages/changed'
      deleted:
        $ref: '#/components/messages/deleted'
  history:
    address: kubebus.history.{cluster}.{group}.{plural}.{namespace}.{name}
    description: The same events. Stream `kubebus_history_<cluster>` keeps recent ones.
    parameters:
      cluster:
        description: 'The cluster''s name: `hub` unless set.'
      group:
        description: The API group; `core` for the core group, `kubebus` for services' liveness.
      plural:
        description: The resource's plural name.
      namespace:
        description: The object's namespace, or `_` if it has none.
      name:
        description: The object's name.
    messages:
      changed:
        $ref: '#/components/messages/changed'
      deleted:
        $ref: '#/components/messages/deleted'
operations:
  publish-status:
    action: send
    channel:
      $ref: '#/channels/status'
  publish-history:
    action: send
    channel:
      $ref: '#/channels/history'
components:
  messages:
    changed:
      name: kubebus.status.changed.v1
      summary: An object's stored status, labels, generation or reporters changed.
      payload:
        allOf:
        - $ref: '#/components/schemas/StatusEvent'
        - properties:
            type:
              const: kubebus.status.changed.v1
    deleted:
      name: kubebus.status.deleted.v1
      summary: An object is gone. The data is that of its last change.
      payload:
        allOf:
        - $ref: '#/components/schemas/StatusEvent'
        - properties:
            type:
              const: kubebus.status.deleted.v1
  schemas:
    StatusEvent:
      title: StatusEvent
      description: A CloudEvent. Its `id` is the same when one change is published twice.
      type: object
      properties:
        specversion:
          enum:
          - '1.0'
          default: '1.0'
        id:
          type: string
        source:
          type: string
        type:
          type: string
        subject:
          type: string
        time:
          type: string
        datacontenttype:
          enum:
          - application/json
          default: application/json
        data:
          $ref: '#/components/schemas/ObjectStatus'
      required:
      - specversion
      - id
      - source
      - type
      - subject
      - time
      - datacontenttype
      - data
    ObjectStatus:
      title: ObjectStatus
      description: What the API server has stored of one object.
      type: object
      properties:
        apiVersion:
          type: string
        kind:
          type: string
        namespace:
          type: string
        name:
          type: string
        uid:
          type: string
        generation:
          type: integer
        resourceVersion:
          type: string
        labels:
          type: object
          additionalProperties:
            type: string
        status:
          type: object
        reporters:
          type: array
          items:
            $ref: '#/components/schemas/Reporter'
        truncated:
          type: boolean
          default: false
      required:
      - apiVersion
      - kind
      - namespace
      - name
      - uid
      - generation
      - resourceVersion
      - labels
      - status
      - reporters
    Reporter:
      title: Reporter
      description: A service whose report is part of the status, and the generation that it had seen.
      type: object
      properties:
        service:
          type: string
        generation:
          type: integer
      required:
      - service
      - generation
