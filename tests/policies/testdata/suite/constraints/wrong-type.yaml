apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Guarded
metadata: {name: wrong-type}
spec:
  parameters: {labels: owner}
