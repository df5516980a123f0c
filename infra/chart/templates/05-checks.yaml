{{- /* Helm would roll out each of these before it failed, if it failed at all, and the webhooks would then get no answer. */}}
{{- include "postern.prepare" . }}
{{- if and .module.components.admission (not .module.lambda) }}
{{- $certificate := .Values.certificate }}
{{- $secrets := .Values.secrets }}
{{- if lt (int .Values.admission.replicas) 1 }}
{{- fail "admission.replicas must be at least 1, or nothing would answer the webhooks" }}
{{- end }}
{{- if and (eq $certificate.source "secret") (not (and $certificate.secret (contains "-----BEGIN CERTIFICATE-----" $certificate.caBundle))) }}
{{- fail "certificate.source secret needs certificate.secret, and PEM text in certificate.caBundle" }}
{{- end }}
{{- if and (ne $certificate.source "secret") $certificate.secret }}
{{- fail "certificate.secret goes with certificate.source secret" }}
{{- end }}
{{- if ne (not $secrets.caCert) (not $secrets.caKey) }}
{{- fail "secrets.caCert and secrets.caKey go together" }}
{{- end }}
{{- if not (regexMatch "^([a-z0-9]+\n?)*$" $secrets.webhookSecret) }}
{{- fail "each line of secrets.webhookSecret must be lower-case letters and digits" }}
{{- end }}
{{- end }}
{{- range .Values.webhooks.failOpenNamespaces }}
{{- if has . $.Values.webhooks.failClosedNamespaces }}
{{- fail (print "the namespace " . " cannot fail both open and closed") }}
{{- end }}
{{- end }}
