{{- include "postern.prepare" . }}
{{- $m := .module }}
{{- $values := .Values.webhooks }}
{{- /* A failure policy is a whole webhook's, so the namespaces that have their own get a copy, and the first leaves them out. */}}
{{- $apart := concat (default (list) $values.failOpenNamespaces) (default (list) $values.failClosedNamespaces) }}
{{- $parts := list (dict "prefix" "" "policy" $values.failurePolicy "operator" "NotIn" "namespaces" $apart) }}
{{- with $values.failOpenNamespaces }}
{{- $parts = append $parts (dict "prefix" "open." "policy" "Ignore" "operator" "In" "namespaces" .) }}
{{- end }}
{{- with $values.failClosedNamespaces }}
{{- $parts = append $parts (dict "prefix" "closed." "policy" "Fail" "operator" "In" "namespaces" .) }}
{{- end }}
{{- range $webhook := $m.webhooks }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ .kind }}
{{ include "postern.metadata" (list $ $m.name "") }}
  annotations:
    {{- /* AKS would otherwise take over namespaceSelector, and exempt any namespace labelled control-plane=true. */}}
    admissions.enforcer/disabled: "true"
  {{- if and (not $m.lambda) (eq $.Values.certificate.source "cert-manager") }}
    cert-manager.io/inject-ca-from: {{ print $m.namespace "/" $m.name | quote }}
  {{- end }}
webhooks:
  {{- range $part := $parts }}
  {{- with $webhook }}
  - name: {{ print $part.prefix .name }}
    admissionReviewVersions: [v1]
    sideEffects: {{ .sideEffects }}
    timeoutSeconds: {{ int $values.timeoutSeconds }}
    failurePolicy: {{ if eq $part.policy "auto" }}{{ .failurePolicy }}{{ else }}{{ $part.policy }}{{ end }}
    {{- if eq .function "mutate" }}
    reinvocationPolicy: {{ $values.reinvocationPolicy }}
    {{- end }}
    clientConfig:
      {{- if $m.lambda }}
      url: {{ print $m.lambda.url "/v1/" .function "/" $m.lambda.secret | quote }}
      {{- else }}
      service:
        namespace: {{ quote $m.namespace }}
        name: {{ quote $m.name }}
        port: 443
        path: {{ print "/v1/" .function "/" (splitList "\n" $m.webhookSecret | first) | quote }}
      {{- if $m.authority }}
      {{- /* During a rotation the pods still sign with an older authority, which they later remove themselves. */}}
      {{- $bundle := "" }}
      {{- range dig "webhooks" (list) (lookup "admissionregistration.k8s.io/v1" .kind "" $m.name) }}
      {{- $bundle = dig "clientConfig" "caBundle" "" . | b64dec }}
      {{- end }}
      {{- if not (contains $m.authority.cert $bundle) }}{{ $bundle = print $bundle $m.authority.cert }}{{ end }}
      caBundle: {{ b64enc $bundle | quote }}
      {{- else if eq $.Values.certificate.source "secret" }}
      caBundle: {{ b64enc $.Values.certificate.caBundle | quote }}
      {{- end }}
      {{- end }}
    namespaceSelector:
      {{- include "postern.fields" (list $values.namespaceSelector "matchLabels") | nindent 6 }}
      matchExpressions:
        {{- range $m.namespaceSelector.matchExpressions }}
        - {{ toJson . }}
        {{- end }}
        {{- range $values.namespaceSelector.matchExpressions }}
        - {{ toJson . }}
        {{- end }}
        {{- with $part.namespaces }}
        - {key: kubernetes.io/metadata.name, operator: {{ $part.operator }}, values: {{ toJson . }}}
        {{- end }}
    matchConditions:
      {{- range .matchConditions }}
      - {{ toJson . }}
      {{- end }}
      {{- if $part.prefix }}
      {{- /* Every namespace selector passes a cluster-scoped object, which is for the first webhook alone. */}}
      - {name: in-a-namespace, expression: "has(request.namespace) && request.namespace != ''"}
      {{- end }}
    {{- /* Admission has added rules for the cluster's own policies, and an upgrade must not drop them even for a moment. */}}
    {{- $rules := .rules | default list }}
    {{- if $m.readsCluster }}
    {{- range dig "webhooks" (list) (lookup "admissionregistration.k8s.io/v1" .kind "" $m.name) }}
    {{- $rules = concat (.rules | default list) $rules | uniq }}
    {{- end }}
    {{- end }}
    {{- include "postern.fields" (list (dict "rules" $rules) "rules") | nindent 4 }}
  {{- end }}
  {{- end }}
{{- end }}
