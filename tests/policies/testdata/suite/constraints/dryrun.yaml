apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Guarded
metadata: {name: dryrun}
spec:
  enforcementAction: dryrun
  parameters: {}
