{{- include "postern.prepare" . }}
{{- $m := .module }}
{{- if and .Values.redis.enabled (not $m.lambda) }}
{{- $name := print $m.name "-redis" }}
{{- $values := .Values.redis }}
{{- $selector := include "postern.selector" (list . "redis") | fromYaml }}
{{- $labels := merge (dict) $selector $m.labels $values.labels }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "postern.metadata" (list . $name $m.namespace) }}
spec:
  podSelector:
    matchLabels: {{ toJson $selector }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 6379, protocol: TCP}]
      {{- /* A pod on the nodes' network calls from its node's address, which no selector matches. */}}
      {{- if not (and $m.components.admission .Values.admission.hostNetwork) }}
      from:
        - podSelector:
            matchLabels:
              postern.dev/module: {{ quote $m.name }}
      {{- end }}
---
apiVersion: v1
kind: Service
{{ include "postern.metadata" (list . $name $m.namespace) }}
spec:
  selector: {{ toJson $selector }}
  ports: [{name: redis, port: 6379, targetPort: redis}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $m.namespace }}
  labels: {{ toJson $labels }}
  {{- include "postern.fields" (list $values "annotations") | nindent 2 }}
spec:
  replicas: 1
  {{- /* Two at once would be two caches that disagree. */}}
  strategy: {type: Recreate}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ toJson $labels }}
      annotations: {{ merge (dict "postern.dev/content-hash" (sha256sum $m.secrets.redisPassword)) $values.annotations | toJson }}
    spec:
      automountServiceAccountToken: false
      {{- include "postern.pod" (list . "redis") | nindent 6 }}
      {{- include "postern.fields" (list $values "volumes") | nindent 6 }}
      containers:
        - name: redis
          image: {{ quote $values.image }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          terminationMessagePolicy: FallbackToLogsOnError
          command: [redis-server]
          args: [--save, "", --maxmemory, {{ quote $values.maxMemory }}, --maxmemory-policy, allkeys-lru, --requirepass, $(REDIS_PASSWORD)]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ print $m.name "-secrets" | quote }}, key: redisPassword}
            {{- range $values.env }}
            - {{ toJson . }}
            {{- end }}
          ports: [{name: redis, containerPort: 6379}]
          readinessProbe: {tcpSocket: {port: redis}, periodSeconds: 5}
          livenessProbe: {tcpSocket: {port: redis}}
          {{- include "postern.fields" (list $values "envFrom" "resources" "securityContext" "volumeMounts") | nindent 10 }}
{{- end }}
