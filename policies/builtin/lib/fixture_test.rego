# Requests for the rules' tests.
package builtin.lib.fixture

review(operation, object, old) := {"request": {
	"kind": {"kind": object.kind},
	"operation": operation,
	"object": object,
	"oldObject": old,
}}

create(object) := review("CREATE", object, null)

# A Pod with one plain container, "app", and these fields in its spec.
pod(fields) := create({"kind": "Pod", "spec": object.union({"containers": [{"name": "app"}]}, fields)})

# A Pod whose one container has these fields.
container(fields) := pod({"containers": [object.union({"name": "app"}, fields)]})

# A Pod whose one container has this security context.
context(fields) := container({"securityContext": fields})

# The finding expected for a field of that container.
on_container(field, msg) := {
	"msg": sprintf(`container "app": %s`, [msg]),
	"field": sprintf("spec.containers[0].%s", [field]),
}

# The finding expected for a field of the pod's spec.
on_pod(field, msg) := {"msg": sprintf("pod: %s", [msg]), "field": sprintf("spec.%s", [field])}

# The patch expected for a field of that container's security context.
filled(field, value) := {
	"op": "add",
	"path": array.concat(["spec", "containers", 0, "securityContext"], field),
	"value": value,
}
