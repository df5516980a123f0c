{{- include "postern.prepare" . }}
{{- range .module.namespaces }}
{{- /* Helm fails on a namespace that it did not make, so it leaves those alone. */}}
{{- $helm := eq $.Release.Service "Helm" }}
{{- $live := lookup "v1" "Namespace" "" . }}
{{- $foreign := and $live (ne (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live) $.Release.Name) }}
{{- if not (and $helm (or $foreign (eq . $.Release.Namespace))) }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote . }}
  {{- /* helm upgrade --reuse-values may bring values from before these keys. */}}
  labels: {{ merge (dict) $.module.namespaceLabels (default (dict) $.Values.namespaceLabels) | toJson }}
  {{- $annotations := merge (dict) (default (dict) $.Values.namespaceAnnotations) }}
  {{- if $helm }}{{ $_ := set $annotations "helm.sh/resource-policy" "keep" }}{{ end }}
  {{- with $annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}
