{{- define "job" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .name }}
  annotations: {helm.sh/hook: {{ quote .hook }}, helm.sh/hook-weight: {{ quote .weight }}}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: localhost/busybox:1
          env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: redis, key: password}}}]
          command:
            - sh
            - -c
            - |
              until printf 'QUIT\r\n' | nc redis 6379 | grep OK; do sleep 1; done
              printf 'AUTH %s\r\n{{ .command }}\r\nQUIT\r\n' "$PASSWORD" | nc redis 6379 | grep '^:'
{{- end }}
{{ include "job" (dict "name" "migrate" "hook" "post-install,pre-upgrade" "weight" 0 "command" .Values.migration) }}
{{ include "job" (dict "name" "seed" "hook" "post-install" "weight" 1 "command" (printf "RPUSH history seed%d" .Release.Revision)) }}
