{{- include "postern.prepare" . }}
{{- range .module.namespaces }}
{{- /* Helm fails on a namespace that it did not make, so it leaves those alone. */}}
{{- $helm := eq $.Release.Service "Helm" }}
{{- $live := lookup "v1" "Namespace" "" .name }}
{{- $foreign := and $live (ne (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live) $.Release.Name) }}
{{- if not (and $helm (or $foreign (eq .name $.Release.Namespace))) }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote .name }}
  {{- with .labels }}
  labels: {{ toJson . }}
  {{- end }}
  {{- if $helm }}
  annotations:
    helm.sh/resource-policy: keep
  {{- end }}
{{- end }}
{{- end }}
