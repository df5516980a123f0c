apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: kyverno}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations: [{expression: "object.spec.containers.all(c, !c.image.endsWith('latest'))", message: not pinned}]
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: kyverno-rules}
spec:
  validationFailureAction: Enforce
  rules:
  - name: pinned
    match: {resources: {kinds: [Pod], operations: [CREATE]}}
    validate: {cel: {expressions: [{expression: "object.spec.containers.all(c, !c.image.endsWith('latest'))", message: not pinned}]}}
---
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata: {name: kyverno-mutator}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: "Object{spec: Object.spec{containers: object.spec.containers.map(c, Object.spec.containers{name: c.name, stdin: true})}}"
