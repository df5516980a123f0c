{{- include "postern.prepare" . }}
{{- with .module.components.provisioner }}
{{- /* Helm sorts documents by kind, which would grant the rights first. It keeps the order within a List. */}}
apiVersion: v1
kind: List
metadata:
  name: {{ quote .name }}
items:
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    {{- include "postern.metadata" (list $ .name "") | nindent 4 }}
    spec: {{- toYaml $.module.confinement | nindent 6 }}
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    {{- include "postern.metadata" (list $ .name "") | nindent 4 }}
    spec:
      policyName: {{ quote .name }}
      validationActions: [Deny]
  {{- range .grants }}
  - {{- include "postern.binding" (list $ "provisioner" .) | nindent 4 }}
  {{- end }}
{{- end }}
