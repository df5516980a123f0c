apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Guarded
metadata: {name: by-namespace}
spec:
  match: {namespaceSelector: {matchLabels: {stage: prod}}}
  parameters: {}
