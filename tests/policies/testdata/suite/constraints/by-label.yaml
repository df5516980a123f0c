apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Guarded
metadata: {name: by-label}
spec:
  match: {labelSelector: {matchLabels: {tier: web}}}
  parameters: {}
