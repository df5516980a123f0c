{{- include "postern.prepare" . }}
{{- $m := .module }}
{{- range $name, $component := $m.components }}
{{- $values := get $.Values $name }}
{{- if not $m.lambda }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "postern.metadata" (list $ $component.name $m.namespace) }}
  {{- with $values.serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}

{{- $grants := $component.grants }}
{{- $own := and (eq $name "admission") $m.authority }}
{{- if and (eq $name "admission") (not $m.lambda) }}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list (print $m.name "-webhook")) "verbs" (list "get")) }}
{{- if $own }}
{{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list (print $m.name "-ca")) "verbs" (list "get" "update")) }}
{{- end }}
{{- $grants = append $grants (dict "kind" "Role" "name" (print $m.name "-keys") "namespace" $m.storeNamespace "rules" $rules) }}
{{- end }}

{{- range $grant := $grants }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $grant.kind }}
{{ include "postern.metadata" (list $ $grant.name $grant.namespace) }}
rules:
  {{- range $grant.rules }}
  - {{ toJson . }}
  {{- end }}
  {{- if not $grant.namespace }}
  {{- range $values.rules }}
  - {{ toJson . }}
  {{- end }}
  {{- if eq $name "admission" }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ quote $m.name }}]
    verbs: [get{{ if or $own (include "postern.updatesRules" $) }}, patch{{ end }}]
  {{- end }}
  {{- end }}
{{- /* The provisioner's bindings come after the policy that confines them. */}}
{{- if ne $name "provisioner" }}
---
{{ include "postern.binding" (list $ $name $grant) }}
{{- end }}
{{- end }}
{{- end }}

{{- with $m.environmentRole }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "postern.metadata" (list $ .name "") }}
rules:
  {{- range .rules }}
  - {{ toJson . }}
  {{- end }}
  {{- range $.Values.provisioner.environmentRules }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
