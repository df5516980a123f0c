apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: legacy, namespace: prod}
spec:
  policyRefs: [{name: pinned-images, kind: ValidatingPolicy}]
  matchConditions: [{name: legacy, expression: "object.metadata.name == 'legacy'"}]
---
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: passes, namespace: prod}
spec:
  policyRefs: [{name: errors, kind: ValidatingPolicy}]
  reportResult: pass
  matchConditions: [{name: legacy, expression: "object.metadata.name == 'legacy'"}]
---
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: one-image, namespace: prod}
spec:
  policyRefs: [{name: pinned-images, kind: ValidatingPolicy}]
  images: [busybox]
  matchConditions: [{name: host, expression: "object.metadata.name == 'host'"}]
---
apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: by-rule, namespace: prod}
spec:
  exceptions: [{policyName: pod-rules, ruleNames: [team, "autogen-cron*"]}]
  match: {any: [{resources: {names: [legacy, nightly, web]}}]}
