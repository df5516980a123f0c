apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Guarded
metadata: {name: warn}
spec:
  enforcementAction: warn
  parameters: {}
