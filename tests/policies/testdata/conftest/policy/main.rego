package main

import data.lib.workload

name := sprintf("%s/%s", [input.kind, input.metadata.name])

deny contains sprintf("%s: %s uses latest", [name, container.name]) if {
	some container in workload.containers
	endswith(container.image, ":latest")
}

# The apiserver would fill these two in, so they fire only on the object as it was written.
deny_no_namespace contains sprintf("%s names no namespace", [name]) if not input.metadata.namespace

warn_default_replicas contains sprintf("%s leaves replicas unset", [name]) if {
	input.kind == "Deployment"
	not input.spec.replicas
}

# This must not fire on the Pod that a Deployment would create.
violation contains {"msg": sprintf("%s is a bare Pod", [name]), "details": {"id": 7}} if input.kind == "Pod"

# An error in a built-in leaves the rule undefined.
warn contains sprintf("%s is too heavy", [name]) if to_number(input.metadata.labels.weight) > 10

exception contains ["no_namespace", "default_replicas"] if input.metadata.labels.legacy

exception contains [""] if input.metadata.name == "debug"

warn_above := 3

deny_odd_members contains member if {
	input.kind == "Service"
	some member in [1, "", "an odd member"]
}
