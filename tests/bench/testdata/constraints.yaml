# Eight constraints on Pods, for a run with no checkout of Gatekeeper's library.
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: requiredlabels}
spec:
  crd:
    spec:
      names: {kind: RequiredLabels}
      validation:
        openAPIV3Schema: {type: object, properties: {values: {type: array, items: {type: string}}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package requiredlabels

        violation[{"msg": msg}] {
          label := input.parameters.values[_]
          not input.review.object.metadata.labels[label]
          msg := sprintf("the label %v is missing", [label])
        }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: RequiredLabels
metadata: {name: requiredlabels}
spec: {parameters: {values: ["app", "example.com/team"]}}
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: allowedregistries}
spec:
  crd:
    spec:
      names: {kind: AllowedRegistries}
      validation:
        openAPIV3Schema: {type: object, properties: {values: {type: array, items: {type: string}}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package allowedregistries

        violation[{"msg": msg}] {
          container := input.review.object.spec.containers[_]
          not strings.any_prefix_match(container.image, input.parameters.values)
          msg := sprintf("%v is from another registry", [container.image])
        }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: AllowedRegistries
metadata: {name: allowedregistries}
spec: {parameters: {values: ["example.com/"]}}
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: forbiddentags}
spec:
  crd:
    spec:
      names: {kind: ForbiddenTags}
      validation:
        openAPIV3Schema: {type: object, properties: {values: {type: array, items: {type: string}}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package forbiddentags

        violation[{"msg": msg}] {
          container := input.review.object.spec.containers[_]
          endswith(container.image, concat("", [":", input.parameters.values[_]]))
          msg := sprintf("%v has a moving tag", [container.image])
        }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: ForbiddenTags
metadata: {name: forbiddentags}
spec: {parameters: {values: ["latest", "main"]}}
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: requiredprobes}
spec:
  crd:
    spec:
      names: {kind: RequiredProbes}
      validation:
        openAPIV3Schema: {type: object, properties: {values: {type: array, items: {type: string}}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package requiredprobes

        violation[{"msg": msg}] {
          container := input.review.object.spec.containers[_]
          probe := input.parameters.values[_]
          not container[probe]
          msg := sprintf("%v has no %v", [container.name, probe])
        }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: RequiredProbes
metadata: {name: requiredprobes}
spec: {parameters: {values: ["readinessProbe", "livenessProbe"]}}
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: memoryceiling}
spec:
  crd:
    spec:
      names: {kind: MemoryCeiling}
      validation:
        openAPIV3Schema: {type: object, properties: {values: {type: array, items: {type: string}}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package memoryceiling

        violation[{"msg": msg}] {
          container := input.review.object.spec.containers[_]
          units.parse_bytes(object.get(container, ["resources", "limits", "memory"], "1Ti")) > units.parse_bytes(input.parameters.values[0])
          msg := sprintf("%v may use too much memory", [container.name])
        }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: MemoryCeiling
metadata: {name: memoryceiling}
spec: {parameters: {values: ["512Mi"]}}
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: droppedcapabilities}
spec:
  crd:
    spec:
      names: {kind: DroppedCapabilities}
      validation:
        openAPIV3Schema: {type: object, properties: {values: {type: array, items: {type: string}}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package droppedcapabilities

        violation[{"msg": msg}] {
          container := input.review.object.spec.containers[_]
          kept := {name | name := input.parameters.values[_]} - {name | name := container.securityContext.capabilities.drop[_]}
          count(kept) > 0
          msg := sprintf("%v must drop %v", [container.name, kept])
        }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: DroppedCapabilities
metadata: {name: droppedcapabilities}
spec: {parameters: {values: ["ALL"]}}
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: allowedvolumes}
spec:
  crd:
    spec:
      names: {kind: AllowedVolumes}
      validation:
        openAPIV3Schema: {type: object, properties: {values: {type: array, items: {type: string}}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package allowedvolumes

        violation[{"msg": msg}] {
          volume := input.review.object.spec.volumes[_]
          others := {key | volume[key]; key != "name"} - {key | key := input.parameters.values[_]}
          count(others) > 0
          msg := sprintf("the volume %v is of type %v", [volume.name, others])
        }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: AllowedVolumes
metadata: {name: allowedvolumes}
spec: {parameters: {values: ["projected", "emptyDir", "configMap"]}}
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: secretsinenv}
spec:
  crd:
    spec:
      names: {kind: SecretsInEnv}
      validation:
        openAPIV3Schema: {type: object, properties: {values: {type: array, items: {type: string}}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package secretsinenv

        violation[{"msg": msg}] {
          container := input.review.object.spec.containers[_]
          variable := container.env[_]
          regex.match(input.parameters.values[_], variable.name)
          variable.value
          msg := sprintf("%v holds %v in plain text", [container.name, variable.name])
        }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: SecretsInEnv
metadata: {name: secretsinenv}
spec: {parameters: {values: ["(PASSWORD|TOKEN)$"]}}
