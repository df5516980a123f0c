apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: guarded
spec:
  crd:
    spec:
      names: {kind: Guarded}
      validation:
        openAPIV3Schema:
          type: object
          properties:
            labels: {type: array, items: {type: string}, default: [owner]}
  targets:
    - target: admission.k8s.gatekeeper.sh
      code:
        - engine: Rego
          source:
            version: v1
            rego: |
              package guarded

              violation contains {"msg": sprintf("missing %s", [label])} if {
                some label in input.parameters.labels
                not input.review.object.metadata.labels[label]
              }

              violation contains {"msg": "it may not be deleted"} if {
                input.review.operation == "DELETE"
                input.review.object.metadata.labels.keep
              }
