{{- include "postern.prepare" . }}
{{- $m := .module }}
{{- if not $m.lambda }}
apiVersion: v1
kind: Secret
{{ include "postern.metadata" (list . (print $m.name "-secrets") $m.namespace) }}
type: Opaque
data:
  {{- range $key, $value := $m.secrets }}
  {{ $key }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
{{- with $m.authority }}
---
apiVersion: v1
kind: Secret
{{ include "postern.metadata" (list $ (print $m.name "-ca") $m.namespace) }}
  annotations:
    postern.dev/format: "1"
type: kubernetes.io/tls
data:
  tls.crt: {{ b64enc .cert | quote }}
  tls.key: {{ b64enc .key | quote }}
{{- end }}
