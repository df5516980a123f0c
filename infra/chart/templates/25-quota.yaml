{{- /* GKE admits a pod of a system priority class only where a quota covers that class. This one is too large to limit anything. */}}
{{- include "postern.prepare" . }}
{{- $critical := false }}
{{- range $name := append (keys .module.components) "redis" }}
{{- if hasPrefix "system-" (default "" (get $.Values $name).priorityClassName) }}{{ $critical = true }}{{ end }}
{{- end }}
{{- if and $critical (not .module.lambda) }}
apiVersion: v1
kind: ResourceQuota
{{ include "postern.metadata" (list . (print .module.name "-critical-pods") .module.namespace) }}
spec:
  hard: {pods: 1k}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical, system-node-critical]}
{{- end }}
