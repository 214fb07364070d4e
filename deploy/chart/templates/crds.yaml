{{- $wanted := list }}
{{- range include "kubebus.services" . | fromJson }}
{{- $wanted = concat $wanted (.rights.crds | default list) }}
{{- end }}
{{- range $name := uniq $wanted }}
{{- $crd := printf "generated/crds/%s.yaml" $name | $.Files.Get }}
{{- if and $crd $.Values.crds.install (not (has $name $.Values.crds.skip)) }}
---
{{/* Deleting a CRD deletes all of its objects, and their workloads with them. */}}
{{- $kept := dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{- merge $kept (fromYaml $crd) | toYaml }}
{{- end }}
{{- end }}
