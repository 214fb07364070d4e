{{- range $name, $service := include "kubebus.services" . | fromJson }}
{{- $pod := include "kubebus.pod" (merge (dict "root" $) $service) }}
{{- $sharded := and (eq .rights.role "service") (not (has $name (list "bridge" "gateway"))) }}
{{- $scales := and $sharded .autoscaling.enabled }}
{{- $onNodes := and (eq .rights.role "agent") (ne $name "member-agent") }}
---
apiVersion: apps/v1
kind: {{ ternary "DaemonSet" "Deployment" $onNodes }}
metadata:
  name: kubebus-{{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "kubebus.selector" $name | nindent 4 }}
spec:
  {{- if eq $name "member-agent" }}
  # Two agents of one member would undo each other's work.
  replicas: 1
  strategy: {type: Recreate}
  {{- else if not $onNodes }}
  {{- if not $scales }}
  replicas: {{ int .replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  {{- end }}
  selector:
    matchLabels: {{- include "kubebus.selector" $name | nindent 6 }}
  template: {{- $pod | nindent 4 }}
{{- if eq .rights.role "service" }}
---
{{ include "kubebus.disruptionBudget" (dict "name" $name "namespace" $.Release.Namespace) }}
{{- end }}
{{- if $scales }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: kubebus-{{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "kubebus.selector" $name | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: kubebus-{{ $name }}}
  minReplicas: {{ int .autoscaling.minReplicas }}
  maxReplicas: {{ int .autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ int .autoscaling.cpuPercent }}}
{{- end }}
{{- if .rights.servesWebhooks }}
---
apiVersion: v1
kind: Service
metadata:
  name: kubebus-{{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "kubebus.selector" $name | nindent 4 }}
spec:
  selector: {{- include "kubebus.selector" $name | nindent 4 }}
  ports: [{name: webhooks, port: 443, targetPort: webhooks}]
{{- end }}
{{- range .rights.webhooks }}
---
{{ toJson . | replace "\"NAMESPACE\"" (quote $.Release.Namespace) | fromJson | toYaml }}
{{- end }}
{{- range .rights.manifests }}
---
{{ include "kubebus.manifest" . }}
{{- end }}
{{- end }}
