apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: legacy, namespace: prod}
spec:
  policyRefs: [{name: a-defaults, kind: MutatingPolicy}]
  matchConditions: [{name: legacy, expression: "object.metadata.name == 'legacy'"}]
