apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: maxsize}
spec:
  crd:
    spec:
      names: {kind: MaxSize}
      validation:
        openAPIV3Schema:
          type: object
          properties:
            limit: {type: integer, default: 3}
            unit: {type: string}
  targets:
  - target: admission.k8s.gatekeeper.sh
    code:
    - engine: K8sNativeValidation
      source:
        variables:
        - {name: size, expression: variables.anyObject.spec.size}
        - {name: limit, expression: "variables.params == null ? 100 : variables.params.limit"}
        matchCondition:
        - {name: not-exempt, expression: "object == null || object.metadata.name != 'exempt'"}
        validations:
        - expression: variables.size <= variables.limit
          messageExpression: >-
            'size ' + string(variables.size) + ' is over ' + string(variables.limit) + ' on ' + request.operation
        - {expression: "!has(variables.anyObject.spec.colour)", message: " no colours "}
        - expression: namespaceObject.metadata.name != 'shop' || request.userInfo.username != 'intern'
    - engine: Rego
      source:
        rego: |
          package maxsize
          violation[{"msg": "the Rego ran"}] { true }
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: lenient}
spec:
  crd: {spec: {names: {kind: Lenient}}}
  targets:
  - target: admission.k8s.gatekeeper.sh
    code:
    - engine: K8sNativeValidation
      source:
        failurePolicy: Ignore
        matchConditions: [{name: misspelt, expression: "false"}]
        validations:
        - {expression: object.spec.absent == 1}
        - {expression: has(object.spec.size), messageExpression: "string(object.spec.absent)", message: it has no size}
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: signed}
spec:
  crd:
    spec:
      names: {kind: Signed}
      validation: {openAPIV3Schema: {type: object, properties: {provider: {type: string}}}}
  targets:
  - target: admission.k8s.gatekeeper.sh
    rego: |
      package signed
      violation[{"msg": json.marshal(answer)}] {
        images := [container.image | container := input.review.object.spec.containers[_]]
        answer := external_data({"provider": input.parameters.provider, "keys": images})
      }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: MaxSize
metadata: {name: small}
spec:
  match: {kinds: [{apiGroups: [example.com], kinds: [Box]}]}
  parameters: {unit: litres}
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: MaxSize
metadata: {name: no-parameters}
spec:
  enforcementAction: warn
  match: {kinds: [{apiGroups: [example.com], kinds: [Crate]}]}
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Lenient
metadata: {name: lenient}
spec:
  match: {kinds: [{apiGroups: [example.com], kinds: [Bag]}]}
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Signed
metadata: {name: signed}
spec:
  match: {labelSelector: {matchLabels: {case: signed}}}
  parameters: {provider: echo}
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Signed
metadata: {name: outage}
spec:
  match: {labelSelector: {matchLabels: {case: outage}}}
  parameters: {provider: broken}
