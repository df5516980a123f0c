# Its condition and its configuration are rewritten for workloads.
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata: {name: a-defaults}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  matchConditions:
    - {name: not-scratch, expression: "object.spec.containers[0].name != 'scratch'"}
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          Object{spec: Object.spec{containers: object.spec.containers.map(c, Object.spec.containers{
            name: c.name, env: [Object.spec.containers.env{name: 'REGION', value: 'north'}]
          })}}
---
# The second mutation, and the variable that it reads, see the work of the first.
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata: {name: b-in-turn}
spec:
  autogen: {podControllers: {controllers: []}}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  variables:
    - {name: count, expression: "string(size(object.metadata.labels))"}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: "[JSONPatch{op: 'add', path: '/metadata/labels/' + jsonpatch.escapeKey('example.com/before'), value: variables.count}]"
    - patchType: JSONPatch
      jsonPatch:
        expression: "[JSONPatch{op: 'add', path: '/metadata/labels/after', value: variables.count}]"
