apiVersion: cli.kyverno.io/v1alpha1
kind: Values
metadata: {name: values}
namespaceSelector:
  - {name: prod, labels: {tier: prod}}
  - {name: dev, labels: {tier: dev}}
policies:
  - name: picks
    resources:
      - {name: good, values: {request.operation: UPDATE}}
      - {name: gone, values: {request.operation: DELETE}}
