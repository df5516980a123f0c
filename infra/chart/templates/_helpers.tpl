{{- /*
postern.prepare sets .module to what `postern manifests` derived, and adds the
secrets. Each is the value given, or else the one installed, or else a new one.
It runs once, so that every template sees the same.
*/}}
{{- define "postern.prepare" }}
{{- if not .module }}
  {{- $m := .Files.Get "derived/module.yaml" | fromYaml }}
  {{- $_ := set . "module" $m }}
  {{- range $name, $component := $m.components }}
    {{- if not (get $.Values $name) }}
      {{- fail (print "the values have no " $name ": upgrade with --reset-then-reuse-values, not --reuse-values") }}
    {{- end }}
  {{- end }}
  {{- $_ = set $m "secrets" (dict) }}
  {{- if not $m.lambda }}
    {{- $installed := lookup "v1" "Secret" $m.namespace (print $m.name "-secrets") }}
    {{- range $key := list "apiToken" "monitorToken" "redisPassword" }}
      {{- $kept := dig "data" $key "" $installed | b64dec }}
      {{- $_ = set $m.secrets $key (or (get $.Values.secrets $key) $kept (randBytes 32 | sha256sum)) }}
    {{- end }}
    {{- /* The first release kept admission's secrets in the system namespace. An upgrade carries them over. */}}
    {{- /* After a rollback both places have a webhook secret, and that release's is the one in use. */}}
    {{- $webhook := lookup "v1" "Secret" $m.storeNamespace (print $m.name "-webhook") }}
    {{- $kept := or (dig "data" "webhookSecret" "" $installed) (dig "data" "webhookSecret" "" $webhook) | b64dec }}
    {{- $_ = set $m "webhookSecret" (or .Values.secrets.webhookSecret $kept (randBytes 32 | sha256sum)) }}
    {{- if and $m.components.admission (eq .Values.certificate.source "own") }}
      {{- include "postern.prepareAuthority" . }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "postern.prepareAuthority" }}
{{- $m := .module }}
{{- $name := print $m.name "-ca" }}
{{- $installed := or (lookup "v1" "Secret" $m.storeNamespace $name) (lookup "v1" "Secret" $m.namespace $name) }}
{{- $ca := dict "cert" .Values.secrets.caCert "key" .Values.secrets.caKey }}
{{- if not $ca.cert }}
  {{- $ca = dict "cert" (dig "data" "tls.crt" "" $installed | b64dec) "key" (dig "data" "tls.key" "" $installed | b64dec) }}
{{- end }}
{{- if not $ca.cert }}
  {{- $made := genCA $name (int $m.authorityDays) }}
  {{- $ca = dict "cert" $made.Cert "key" $made.Key }}
{{- end }}
{{- $_ := set $m "authority" $ca }}
{{- end }}

{{- /* postern.metadata takes a list: the root, a name, and a namespace or "". */}}
{{- define "postern.metadata" -}}
metadata:
  name: {{ index . 1 | quote }}
  {{- with index . 2 }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{ toJson (index . 0).module.labels }}
{{- end }}

{{- /* postern.updatesRules is "true" where policies can change while the pods run, and admission may follow them. */}}
{{- define "postern.updatesRules" }}
{{- if and .module.reloads .Values.webhooks.updateRules }}true{{ end }}
{{- end }}

{{- /* postern.selector takes a list: the root and a component's name. It gives JSON. */}}
{{- define "postern.selector" }}
{{- dict "postern.dev/module" (index . 0).module.name "app.kubernetes.io/component" (index . 1) | toJson }}
{{- end }}

{{- /* postern.fields takes a list: a map, then keys. It writes those that have a value. */}}
{{- define "postern.fields" }}
{{- $values := first . }}
{{- range $key := rest . }}
{{- with get $values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- /* postern.pod takes a list: the root and a component's name. It writes what all pod specs share. */}}
{{- define "postern.pod" }}
{{- $root := index . 0 }}
{{- $values := get $root.Values (index . 1) -}}
securityContext: {{ toJson $values.podSecurityContext }}
{{- /* The variable of a Service named postern would be read as a setting. */}}
enableServiceLinks: false
{{- include "postern.fields" (list $values "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName") }}
{{- if not $values.topologySpreadConstraints }}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{ include "postern.selector" . }}
{{- end }}
{{- with $root.Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- /* postern.binding takes a list: the root, a component's name, and one of its grants. */}}
{{- define "postern.binding" }}
{{- $root := index . 0 }}
{{- $component := get $root.module.components (index . 1) }}
{{- $grant := index . 2 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $grant.kind }}Binding
{{ include "postern.metadata" (list $root $grant.name $grant.namespace) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $grant.kind }}
  name: {{ quote $grant.name }}
subjects:
  - {{ toJson $component.subject }}
{{- end }}
