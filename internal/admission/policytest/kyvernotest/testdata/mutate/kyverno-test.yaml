apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata: {name: mutate}
policies: [policies.yaml]
exceptions: [exceptions.yaml]
resources: [resources.yaml]
results:
  - {policy: a-defaults, isMutatingPolicy: true, kind: Pod, resources: [web, api, nightly], patchedResources: patched.yaml, result: pass}
  - {policy: a-defaults, isMutatingPolicy: true, kind: Pod, resources: [scratch, legacy], result: skip}
  - {policy: b-in-turn, isMutatingPolicy: true, kind: Pod, resources: [web, scratch, legacy], patchedResources: patched.yaml, result: pass}
