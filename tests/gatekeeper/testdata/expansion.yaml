apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: showreview}
spec:
  crd: {spec: {names: {kind: ShowReview}}}
  targets:
  - target: admission.k8s.gatekeeper.sh
    rego: |
      package showreview
      violation[{"msg": json.marshal(object.remove(input.review, ["namespaceObject"]))}] { true }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: ShowReview
metadata: {name: generated}
spec:
  match: {source: Generated, labelSelector: {matchLabels: {show: loud}}}
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: ShowReview
metadata: {name: quiet}
spec:
  enforcementAction: dryrun
  match: {labelSelector: {matchLabels: {show: quiet}}}
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: ShowReview
metadata: {name: original}
spec:
  match: {source: Original, kinds: [{apiGroups: [""], kinds: [Pod]}], labelSelector: {matchLabels: {show: loud}}}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata: {name: as-scheduled}
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  match: {source: Generated}
  location: spec.nodeName
  parameters: {assign: {value: some-node}}
---
apiVersion: expansion.gatekeeper.sh/v1alpha1
kind: ExpansionTemplate
metadata: {name: workloads}
spec:
  applyTo:
  - {groups: [apps], versions: [v1], kinds: [Deployment]}
  - {groups: [batch], versions: [v1], kinds: [Job]}
  templateSource: spec.template
  generatedGVK: {group: "", version: v1, kind: Pod}
---
apiVersion: expansion.gatekeeper.sh/v1alpha1
kind: ExpansionTemplate
metadata: {name: cron-jobs}
spec:
  applyTo: [{groups: [batch], versions: [v1], kinds: [CronJob]}]
  templateSource: spec.jobTemplate
  generatedGVK: {group: batch, version: v1, kind: Job}
  enforcementAction: warn
---
apiVersion: expansion.gatekeeper.sh/v1alpha1
kind: ExpansionTemplate
metadata: {name: strict}
spec:
  applyTo: [{groups: [apps], versions: [v1], kinds: [DaemonSet]}]
  templateSource: spec.template
  generatedGVK: {group: "", version: v1, kind: Pod}
  enforcementAction: deny
---
# These two lead to each other, so neither runs.
apiVersion: expansion.gatekeeper.sh/v1alpha1
kind: ExpansionTemplate
metadata: {name: hen-lays}
spec:
  applyTo: [{groups: [example.com], versions: [v1], kinds: [Hen]}]
  templateSource: spec.egg
  generatedGVK: {group: example.com, version: v1, kind: Egg}
---
apiVersion: expansion.gatekeeper.sh/v1alpha1
kind: ExpansionTemplate
metadata: {name: egg-hatches}
spec:
  applyTo: [{groups: [example.com], versions: [v1], kinds: [Egg]}]
  templateSource: spec.hen
  generatedGVK: {group: example.com, version: v1, kind: Hen}
