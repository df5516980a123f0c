apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Guarded
metadata: {name: two-labels}
spec:
  parameters: {labels: [owner, team]}
