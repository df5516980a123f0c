{{- include "postern.prepare" . }}
{{- $m := .module }}
{{- if and (not $m.lambda) $m.components.admission (eq .Values.certificate.source "cert-manager") }}
{{- $issuer := .Values.certificate.issuerRef }}
{{- if not $issuer.name }}
{{- $issuer = dict "name" (print $m.name "-issuer") }}
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "postern.metadata" (list . (print $m.name "-self-signed") $m.namespace) }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "postern.metadata" (list . $issuer.name $m.namespace) }}
spec:
  isCA: true
  commonName: {{ quote $issuer.name }}
  secretName: {{ quote $issuer.name }}
  duration: 87600h
  {{- /* With the same key, a renewed authority still vouches for the leaf in use. */}}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef:
    name: {{ print $m.name "-self-signed" | quote }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "postern.metadata" (list . $issuer.name $m.namespace) }}
spec:
  ca:
    secretName: {{ quote $issuer.name }}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "postern.metadata" (list . $m.name $m.namespace) }}
spec:
  secretName: {{ print $m.name "-tls" | quote }}
  dnsNames: [{{ quote $m.host }}]
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{- include "postern.fields" (list $issuer "name" "kind" "group") | nindent 4 }}
{{- end }}
