apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata: {name: validate}
policies: [policies.yaml]
exceptions: [exceptions.yaml]
resources: [resources.yaml]
variables: values.yaml
context: context.yaml
userinfo: user.yaml
results:
  - {policy: pinned-images, isValidatingPolicy: true, kind: Pod, resources: [good], result: pass}
  - {policy: pinned-images, isValidatingPolicy: true, kind: Pod, resources: [prod/legacy, scratch], result: skip}
  - {policy: reads, isValidatingPolicy: true, kind: Deployment, resources: [web], result: fail}
  - {policy: pod-rules, rule: team, kind: Deployment, resources: [web], result: fail}
