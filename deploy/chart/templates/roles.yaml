{{/* A role with `rules`, and its binding to a service: in each of `namespaces`, or else in all. */}}
{{- define "kubebus.role" -}}
{{- if .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .name }}
  labels: {{- include "kubebus.selector" .service | nindent 4 }}
rules: {{- toYaml .rules | nindent 2 }}
{{- include "kubebus.binding" . }}
{{- end }}
{{- end -}}

{{- define "kubebus.binding" -}}
{{- range .namespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ ternary "ClusterRoleBinding" "RoleBinding" (eq . "") }}
metadata:
  name: {{ $.name }}
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "kubebus.selector" $.service | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $.name }}}
subjects:
  - {kind: ServiceAccount, name: kubebus-{{ $.service }}, namespace: {{ quote $.home }}}
{{- end }}
{{- end -}}

{{- range $name, $service := include "kubebus.services" . | fromJson }}
{{- $of := dict "service" $name "home" $.Release.Namespace }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kubebus-{{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "kubebus.selector" $name | nindent 4 }}
  {{- with .serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- include "kubebus.role" (merge (dict "name" (printf "kubebus:%s" $name) "rules" .rights.rules "namespaces" .namespaces) $of) }}
{{- include "kubebus.role" (merge (dict "name" (printf "kubebus:%s:cluster" $name) "rules" .rights.clusterRules) $of) }}
{{- include "kubebus.role" (merge (dict "name" (printf "kubebus:%s:home" $name) "rules" .rights.homeRules "namespaces" (list $.Release.Namespace)) $of) }}

{{- $mirrored := .rights.bridgeRules | default list }}
{{- range .feed }}
{{- $parts := splitList "/" . | first | splitn "." 2 }}
{{- $rule := dict "apiGroups" (list ($parts._1 | default "")) "resources" (list $parts._0) "verbs" (list "get" "list" "watch") }}
{{- $mirrored = append $mirrored $rule }}
{{- end }}
{{- /* Not aggregated: Kubernetes can make such a role again just after Helm has deleted it. */}}
{{- include "kubebus.role" (merge (dict "name" (printf "kubebus:%s:mirrored" $name) "rules" $mirrored "service" "bridge") $of) }}
{{- end }}
