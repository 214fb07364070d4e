{{- define "kubebus.natsConfig" -}}
server_name: $POD_NAME
port: 4222
# A login lists its subjects, and can outgrow the default of 4 KiB.
max_control_line: 65536
jetstream { store_dir: /data/jetstream }
include ./secret/accounts.conf
resolver { type: full, dir: /data/accounts, interval: "5s" }
{{- if .Values.nats.tls.secret }}
tls { cert_file: /etc/nats/tls/tls.crt, key_file: /etc/nats/tls/tls.key }
{{- else }}
tls { cert_file: /etc/nats/secret/tls.crt, key_file: /etc/nats/secret/tls.key }
{{- end }}
{{- if gt (int .Values.nats.replicas) 1 }}
cluster {
  name: kubebus
  port: 6222
  no_advertise: true
  authorization { user: route, password: $ROUTE_PASSWORD }
  # Each node verifies the other's certificate, so these are always the chart's own.
  tls {
    cert_file: /etc/nats/secret/tls.crt
    key_file: /etc/nats/secret/tls.key
    ca_file: /etc/nats/secret/ca.crt
  }
  routes: [$ROUTE_0, $ROUTE_1, $ROUTE_2]
}
{{- end }}
{{- end -}}

{{- if include "kubebus.bundled" . }}
{{- $nats := .Values.nats }}
{{- $config := include "kubebus.natsConfig" . }}
{{- range list "ca" "caSecret" "serverName" }}
{{- if and (get $nats.tls .) (not $nats.tls.secret) }}
{{- fail (printf "nats.tls.%s is for a certificate of your own; remove it, or set nats.tls.secret" .) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: kubebus-nats
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kubebus.selector" "nats" | nindent 4 }}
data:
  nats.conf: |
    {{- $config | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: kubebus-nats
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kubebus.selector" "nats" | nindent 4 }}
  annotations: {{ toJson $nats.service.annotations }}
spec:
  type: {{ $nats.service.type }}
  selector: {{- include "kubebus.selector" "nats" | nindent 4 }}
  ports:
    - {name: nats, port: 4222, appProtocol: tcp}
---
apiVersion: v1
kind: Service
metadata:
  name: kubebus-nats-routes
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kubebus.selector" "nats" | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "kubebus.selector" "nats" | nindent 4 }}
  ports:
    - {name: routes, port: 6222, appProtocol: tcp}
---
{{ include "kubebus.disruptionBudget" (dict "name" "nats" "namespace" .Release.Namespace) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: kubebus-nats
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kubebus.selector" "nats" | nindent 4 }}
spec:
  replicas: {{ int $nats.replicas }}
  serviceName: kubebus-nats-routes
  podManagementPolicy: Parallel
  {{- if gt (int $nats.replicas) 1 }}
  # Time for an election, and for a node to catch up, before the next is replaced.
  minReadySeconds: 15
  {{- end }}
  selector:
    matchLabels: {{- include "kubebus.selector" "nats" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "kubebus.selector" "nats" | nindent 8 }}
      annotations:
        kubebus.dev/configuration: {{ print $config $nats.seedSecret | sha256sum }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {{ toJson .Values.defaults.podSecurityContext }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson $nats.nodeSelector }}
      tolerations: {{ toJson $nats.tolerations }}
      {{- with $nats.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      topologySpreadConstraints: {{- include "kubebus.spread" "nats" | trim | nindent 8 }}
      containers:
        - name: nats
          image: {{ quote $nats.image }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args: [--config, /etc/nats/nats.conf]
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            # Most of the heap is cached messages, and Go's default lets it double before collecting.
            - {name: GOGC, value: "30"}
            - name: ROUTE_PASSWORD
              valueFrom: {secretKeyRef: {name: kubebus-nats, key: routes}}
            {{- range until (int $nats.replicas) }}
            - name: ROUTE_{{ . }}
              value: '"nats://route:$(ROUTE_PASSWORD)@kubebus-nats-{{ . }}.kubebus-nats-routes.{{ $.Release.Namespace }}.svc:6222"'
            {{- end }}
          ports:
            - {name: nats, containerPort: 4222}
            - {name: routes, containerPort: 6222}
          # The monitoring port stays closed: it would show every subject to anyone.
          readinessProbe:
            tcpSocket: {port: nats}
            periodSeconds: 3
          livenessProbe:
            tcpSocket: {port: nats}
            failureThreshold: 30
          resources: {{ toJson $nats.resources }}
          securityContext: {{- include "kubebus.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/nats, readOnly: true}
      volumes:
        - name: config
          projected:
            defaultMode: 288
            sources:
              - configMap: {name: kubebus-nats}
              - secret:
                  name: kubebus-nats
                  items:
                    {{- range list "accounts.conf" "ca.crt" "tls.crt" "tls.key" }}
                    - {key: {{ . }}, path: secret/{{ . }}}
                    {{- end }}
              {{- with $nats.tls.secret }}
              - secret:
                  name: {{ quote . }}
                  items: [{key: tls.crt, path: tls/tls.crt}, {key: tls.key, path: tls/tls.key}]
              {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $nats.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $nats.storage.size }}}
{{- end }}
