apiVersion: kyverno.io/v1
kind: Policy
metadata: {name: accounts, namespace: shop}
spec:
  rules:
    - name: not-root
      match: {any: [{resources: {kinds: [ServiceAccount]}}]}
      validate:
        failureAction: Enforce
        cel: {expressions: [{expression: "object.metadata.name != 'root'", message: no root account}]}
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: ranges}
spec:
  validationActions: [Deny]
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [limitranges]}]}
  validations: [{expression: "false", message: no limit ranges}]
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: reads-services}
spec:
  validationActions: [Deny]
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [podtemplates]}]}
  validations: [{expression: "size(resource.List('v1', 'services', 'shop').items) < 100"}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: quotas, namespace: admins, labels: {openpolicyagent.org/policy: rego}}
data:
  quotas.rego: |
    # METADATA
    # custom:
    #   match: {kinds: [ResourceQuota]}
    package quotas
    deny contains "no quotas" if input.request.kind.kind == "ResourceQuota"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-blog}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}]}
  validations: [{expression: "object.metadata.name != 'blog'", message: the apiserver wants no blog}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-blog}
spec: {policyName: no-blog, validationActions: [Deny]}
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: background-only}
spec:
  validationActions: [Audit]
  evaluation: {admission: {enabled: false}}
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [podtemplates]}]}
  validations: [{expression: "size(resource.List('v1', 'limitranges', 'shop').items) < 100"}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: shells, namespace: admins, labels: {openpolicyagent.org/policy: rego}}
data:
  shells.rego: |
    # METADATA
    # custom:
    #   match: {kinds: [Pod], subresources: [exec], operations: [CONNECT], labels: {tier: vault}}
    package shells
    deny contains "no shells" if input.request.subResource == "exec"
