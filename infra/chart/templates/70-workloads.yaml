{{- include "postern.prepare" . }}
{{- $m := .module }}
{{- if not $m.lambda }}
{{- range $name, $component := $m.components }}
{{- $values := get $.Values $name }}
{{- $admits := eq $name "admission" }}
{{- $selector := include "postern.selector" (list $ $name) | fromYaml }}
{{- $labels := merge (dict) $selector $m.labels $values.labels }}
{{- $wakes := eq $name "provisioner" }}
{{- $port := dict "name" "http" "service" 80 "container" 8080 "scheme" "HTTP" }}
{{- if $admits }}
{{- /* helm upgrade --reuse-values may bring values from before the key port. */}}
{{- $port = dict "name" "https" "service" 443 "container" (dig "port" 8443 $values | int) "scheme" "HTTPS" }}
{{- end }}

{{- /* Each variable that names a secret, with the secret's key. A pod mounts no other. */}}
{{- $secrets := dict "POSTERN_API_TOKEN_FROM" $component.token }}
{{- if $.Values.redis.enabled }}{{ $_ := set $secrets "POSTERN_REDIS_PASSWORD_FROM" "redisPassword" }}{{ end }}
{{- if and $m.showsDecisions (eq $name "provisioner") }}{{ $_ := set $secrets "POSTERN_MONITOR_TOKEN_FROM" "monitorToken" }}{{ end }}
{{- $content := $component.contentHash }}
{{- range $secrets }}{{ $content = print $content (get $m.secrets .) }}{{ end }}
{{- if $admits }}{{ $content = print $content $m.webhookSecret }}{{ end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ quote $component.name }}
  namespace: {{ quote $m.namespace }}
  labels: {{ merge (dict) $selector $m.labels | toJson }}
spec:
  selector: {{ toJson $selector }}
  ports: [{name: {{ $port.name }}, port: {{ $port.service }}, targetPort: {{ $port.name }}}]
{{- if $wakes }}
---
{{- /* The waiting page has a Service of its own, so that exposing the API does not expose it. */}}
apiVersion: v1
kind: Service
metadata:
  name: {{ print $m.name "-wake" | quote }}
  namespace: {{ quote $m.namespace }}
  labels: {{ toJson $m.labels }}
spec:
  selector: {{ toJson $selector }}
  ports: [{name: wake, port: 8081, targetPort: wake}]
{{- end }}
{{- if gt (int $values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "postern.metadata" (list $ $component.name $m.namespace) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ toJson $selector }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ quote $component.name }}
  namespace: {{ quote $m.namespace }}
  labels: {{ toJson $labels }}
  {{- include "postern.fields" (list $values "annotations") | nindent 2 }}
spec:
  replicas: {{ int $values.replicas }}
  strategy:
    {{- if and $values.hostNetwork (gt (int $values.replicas) 1) }}
    {{- /* A node has the port for only one pod, and there may be no spare node. */}}
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ toJson $labels }}
      annotations: {{ merge (dict "postern.dev/content-hash" (sha256sum $content)) $values.annotations | toJson }}
    spec:
      serviceAccountName: {{ quote $component.name }}
      {{- /* helm upgrade --reuse-values may bring values from before this key. */}}
      terminationGracePeriodSeconds: {{ dig "terminationGracePeriodSeconds" 45 $values | int }}
      {{- if $values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- include "postern.pod" (list $ $name) | nindent 6 }}
      containers:
        - name: postern
          image: {{ quote $.Values.image }}
          imagePullPolicy: {{ $.Values.imagePullPolicy }}
          args: [serve]
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            {{- $env := dict "POSTERN_CONFIG" "/etc/postern/postern.yaml" "POSTERN_LISTEN" (print ":" $port.container) "POSTERN_FUNCTIONS" $component.functions }}
            {{- range $variable, $key := $secrets }}
            {{- $_ := set $env $variable (print "file:/etc/postern/secrets/" $key) }}
            {{- end }}
            {{- if $.Values.redis.enabled }}
            {{- $_ := set $env "POSTERN_REDIS" (print "redis://" $m.name "-redis." $m.namespace ".svc:6379") }}
            {{- end }}
            {{- if $wakes }}
            {{- $env = merge $env (dict "POSTERN_WAKE_LISTEN" ":8081" "POSTERN_WAKE_ADDRESS" (print $m.name "-wake." $m.namespace ".svc:8081")) }}
            {{- end }}
            {{- if $admits }}
            {{- $_ := set $env "POSTERN_WEBHOOK_SECRET_FROM" (print "cluster:" $m.storeNamespace "/" $m.name "-webhook#webhookSecret") }}
            {{- $_ := set $env "POSTERN_UPKEEP_RULES" (or (and (include "postern.updatesRules" $) "update") "report") }}
            {{- if $m.showsDecisions }}
            {{- $_ := set $env "POSTERN_ADVERTISE_ADDRESS" "status.podIP" }}
            {{- end }}
            {{- if $m.authority }}
            {{- $_ := set $env "POSTERN_UPKEEP_CERTIFICATE" "true" }}
            {{- else }}
            {{- $env = merge $env (dict "POSTERN_TLS_CERT" "/etc/postern/tls/tls.crt" "POSTERN_TLS_KEY" "/etc/postern/tls/tls.key") }}
            {{- end }}
            {{- end }}
            {{- /* A variable may be named only once, so the user's takes the place of ours. */}}
            {{- range $values.env }}{{ $_ := unset $env .name }}{{ end }}
            {{- range $variable, $value := $env }}
            {{- if eq $variable "POSTERN_ADVERTISE_ADDRESS" }}
            - {name: {{ $variable }}, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: {{ $value }}}}}
            {{- else }}
            - {name: {{ $variable }}, value: {{ quote $value }}}
            {{- end }}
            {{- end }}
            {{- range $values.env }}
            - {{ toJson . }}
            {{- end }}
          ports: [{name: {{ $port.name }}, containerPort: {{ $port.container }}}{{ if $wakes }}, {name: wake, containerPort: 8081}{{ end }}]
          startupProbe:
            httpGet: {path: /healthz, port: {{ $port.name }}, scheme: {{ $port.scheme }}}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: {{ $port.name }}, scheme: {{ $port.scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: {{ $port.name }}, scheme: {{ $port.scheme }}}
            timeoutSeconds: 5
          {{- include "postern.fields" (list $values "envFrom" "resources" "securityContext") | nindent 10 }}
          volumeMounts:
            - {name: postern, mountPath: /etc/postern, readOnly: true}
            - {name: postern-tmp, mountPath: /tmp}
            {{- range $values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: postern
          projected:
            sources:
              {{- range $component.sources }}
              - {{ toJson . }}
              {{- end }}
              - secret:
                  name: {{ print $m.name "-secrets" | quote }}
                  items:
                    {{- range $secrets }}
                    - {key: {{ . }}, path: secrets/{{ . }}}
                    {{- end }}
              {{- if and $admits (not $m.authority) }}
              - secret:
                  name: {{ or $.Values.certificate.secret (print $m.name "-tls") | quote }}
                  items: [{key: tls.crt, path: tls/tls.crt}, {key: tls.key, path: tls/tls.key}]
              {{- end }}
        - name: postern-tmp
          emptyDir: {sizeLimit: 512Mi}
        {{- range $values.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
{{- end }}
