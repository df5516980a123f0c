apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-latest}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: ["", apps], apiVersions: [v1], operations: [CREATE], resources: [pods, deployments]}]
  matchConditions:
    - {name: strict, expression: "object.metadata.namespace != 'tools'"}
  variables:
    - {name: containers, expression: "object.kind == 'Pod' ? object.spec.containers : object.spec.template.spec.containers"}
  validations:
    - expression: "variables.containers.all(c, has(c.image) && !c.image.endsWith(':latest'))"
      messageExpression: "object.kind + '/' + object.metadata.name + ' uses latest'"
    - expression: "size(variables.containers) < 9"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-latest}
spec: {policyName: no-latest, validationActions: [Deny]}
---
apiVersion: postern.dev/v1
kind: Exception
metadata: {name: legacy}
spec: {policy: team, match: {names: [legacy]}, reason: it is being rebuilt, expires: 2027-01-01}
