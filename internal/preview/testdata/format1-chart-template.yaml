{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: {{ randAlphaNum 12 }} }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: main, image: shop, envFrom: [{secretRef: {name: login}}]}]}
{{- range $name, $hook := dict "migrate" "post-install,pre-upgrade" "seed" "post-install" }}
---
apiVersion: batch/v1
kind: Job
metadata: {name: {{ $name }}, annotations: {helm.sh/hook: {{ quote $hook }} }}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: shop}]}}}
{{- end }}
