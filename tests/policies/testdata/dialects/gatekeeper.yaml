apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: pinned}
spec:
  crd: {spec: {names: {kind: Pinned}}}
  targets:
  - target: admission.k8s.gatekeeper.sh
    code:
    - engine: K8sNativeValidation
      source: {validations: [{expression: "object.spec.containers.all(c, !c.image.endsWith('latest'))", message: not pinned}]}
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Pinned
metadata: {name: gatekeeper}
spec: {match: {kinds: [{apiGroups: [""], kinds: [Pod]}]}}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata: {name: gatekeeper-mutator}
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  location: "spec.containers[name: *].workingDir"
  parameters: {assign: {value: /work}}
