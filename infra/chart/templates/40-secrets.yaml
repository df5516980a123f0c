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
{{- if $m.components.admission }}
---
apiVersion: v1
kind: Secret
{{ include "postern.metadata" (list . (print $m.name "-webhook") $m.storeNamespace) }}
type: Opaque
data:
  webhookSecret: {{ b64enc $m.webhookSecret | quote }}
{{- end }}
{{- end }}
{{- with $m.authority }}
---
apiVersion: v1
kind: Secret
{{ include "postern.metadata" (list $ (print $m.name "-ca") $m.storeNamespace) }}
  annotations:
    postern.dev/format: "1"
type: kubernetes.io/tls
data:
  tls.crt: {{ b64enc .cert | quote }}
  tls.key: {{ b64enc .key | quote }}
{{- /*
kubectl apply deletes nothing, so plain manifests empty the first release's copy, which the provisioner can read.
Only an object from an earlier folder has no uid. The format keeps a pod of that release from filling it again.
*/}}
{{- $former := lookup "v1" "Secret" $m.namespace (print $m.name "-ca") }}
{{- if and $former (not (dig "metadata" "uid" "" $former)) }}
---
apiVersion: v1
kind: Secret
{{ include "postern.metadata" (list $ (print $m.name "-ca") $m.namespace) }}
  annotations:
    postern.dev/format: moved
type: kubernetes.io/tls
data: {tls.crt: "", tls.key: ""}
{{- end }}
{{- end }}
