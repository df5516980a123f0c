# This one runs before the sidecar is there, so it needs a second round.
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata: {name: a-pull-policy}
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  match: {labelSelector: {matchLabels: {case: sidecar}}}
  location: "spec.containers[name:*].imagePullPolicy"
  parameters:
    assign: {value: Always}
    pathTests: [{subPath: "spec.containers[name:*].imagePullPolicy", condition: MustNotExist}]
---
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata: {name: b-sidecar}
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  match: {labelSelector: {matchLabels: {case: sidecar}}}
  location: "spec.containers[name: proxy]"
  parameters:
    assign: {value: {name: proxy, image: "proxy:v1"}}
    pathTests: [{subPath: "spec.containers[name: proxy]", condition: MustNotExist}]
---
apiVersion: mutations.gatekeeper.sh/v1alpha1
kind: AssignImage
metadata: {name: mirror}
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  match: {labelSelector: {matchLabels: {case: sidecar}}}
  location: "spec.containers[name: *].image"
  parameters: {assignDomain: "mirror.example.com:5000"}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: ModifySet
metadata: {name: verbose}
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  match: {labelSelector: {matchLabels: {case: sidecar}}}
  location: "spec.containers[name: *].args"
  parameters: {values: {fromList: [--verbose]}}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: AssignMetadata
metadata: {name: team}
spec:
  match: {scope: Namespaced, name: "web-*", namespaceSelector: {matchLabels: {tier: prod}}}
  location: metadata.labels.'example.com/team'
  parameters: {assign: {value: shop}}
---
# This one matches only when the one above has run.
apiVersion: mutations.gatekeeper.sh/v1
kind: AssignMetadata
metadata: {name: after-team}
spec:
  match: {labelSelector: {matchLabels: {example.com/team: shop}}}
  location: metadata.annotations.home
  parameters: {assign: {fromMetadata: {field: namespace}}}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: AssignMetadata
metadata: {name: own-name}
spec:
  match: {kinds: [{apiGroups: [""], kinds: [Namespace]}], namespaces: [team-*]}
  location: metadata.labels.owner
  parameters: {assign: {fromMetadata: {field: name}}}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata: {name: on-create}
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod], operations: [CREATE]}]
  match: {labelSelector: {matchLabels: {case: operations}}}
  location: spec.priority
  parameters: {assign: {value: 1000000007}}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata: {name: starred}
spec:
  applyTo: [{groups: ["*"], versions: ["*"], kinds: [Pod]}]
  location: spec.starred
  parameters: {assign: {value: true}}
---
# These two disagree about spec.ports, so neither runs.
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata: {name: ports-as-list}
spec:
  applyTo: [{groups: [example.com], versions: [v1], kinds: [Widget]}]
  location: "spec.ports[name: http].port"
  parameters: {assign: {value: 80}}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata: {name: ports-as-map}
spec:
  applyTo: [{groups: [example.com], versions: [v1], kinds: [Widget]}]
  location: spec.ports.http
  parameters: {assign: {value: 80}}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata: {name: size}
spec:
  applyTo: [{groups: [example.com], versions: [v1], kinds: [Widget]}]
  location: spec.size
  parameters: {assign: {value: small}}
---
# Each round of these ends as the one before it did.
apiVersion: mutations.gatekeeper.sh/v1
kind: ModifySet
metadata: {name: a-add}
spec:
  applyTo: [{groups: [example.com], versions: [v1], kinds: [Seesaw]}]
  location: "spec.items[id: *].tags"
  parameters: {values: {fromList: [up]}}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: ModifySet
metadata: {name: b-remove}
spec:
  applyTo: [{groups: [example.com], versions: [v1], kinds: [Seesaw]}]
  location: "spec.items[id: *].tags"
  parameters: {operation: prune, values: {fromList: [up]}}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata: {name: a-resolve}
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  match: {labelSelector: {matchLabels: {case: resolve}}}
  location: "spec.containers[name: *].image"
  parameters: {assign: {externalData: {provider: echo}}}
---
# The provider is not asked about an image that a later mutator replaces.
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata: {name: b-pinned}
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  match: {labelSelector: {matchLabels: {case: resolve}}}
  location: "spec.containers[name: pinned].image"
  parameters:
    assign: {value: "pinned:v1"}
    pathTests: [{subPath: "spec.containers[name: pinned]", condition: MustExist}]
---
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata: {name: resolve-or-keep}
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  match: {labelSelector: {matchLabels: {case: keep}}}
  location: "spec.containers[name: *].image"
  parameters: {assign: {externalData: {provider: echo, failurePolicy: Ignore}}}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata: {name: resolve-or-default}
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  match: {labelSelector: {matchLabels: {case: default}}}
  location: "spec.containers[name: *].image"
  parameters: {assign: {externalData: {provider: broken, failurePolicy: UseDefault, default: "fallback:v1"}}}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata: {name: resolve-fickle}
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  match: {labelSelector: {matchLabels: {case: fickle}}}
  location: "spec.containers[name: *].image"
  parameters: {assign: {externalData: {provider: fickle}}}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata: {name: resolve-nowhere}
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  match: {labelSelector: {matchLabels: {case: nowhere}}}
  location: "spec.containers[name: *].image"
  parameters: {assign: {externalData: {provider: absent}}}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: AssignMetadata
metadata: {name: requester}
spec:
  match: {labelSelector: {matchLabels: {case: user}}}
  location: metadata.annotations.requester
  parameters: {assign: {externalData: {provider: echo, dataSource: Username}}}
