package builtin.lib.edit_test

import data.builtin.lib.edit
import data.builtin.lib.fixture

_workload(kind, image) := {
	"kind": kind,
	"spec": {"template": {"spec": {"containers": [{"name": "app", "image": image}]}}},
}

_editable(review) := places if {
	places := {at | some at, _ in edit.containers} with input as review
}

test_a_new_template_is_editable if {
	_editable(fixture.create(_workload("Job", "app:1"))) == {["containers", 0]}
}

test_a_changed_template_is_editable if {
	review := fixture.review("UPDATE", _workload("Deployment", "app:2"), _workload("Deployment", "app:1"))
	_editable(review) == {["containers", 0]}
}

test_an_untouched_template_is_left_alone if {
	review := fixture.review("UPDATE", _workload("Deployment", "app:1"), _workload("Deployment", "app:1"))
	_editable(review) == set()
}

test_an_existing_job_is_left_alone if {
	_editable(fixture.review("UPDATE", _workload("Job", "app:2"), _workload("Job", "app:1"))) == set()
}

test_an_existing_pod_is_left_alone if {
	old := fixture.container({"image": "app:1"}).request.object
	new := fixture.container({"image": "app:2"}).request.object
	_editable(fixture.review("UPDATE", new, old)) == set()
}

test_the_replica_set_of_a_deployment_is_left_alone if {
	owned := {"metadata": {"ownerReferences": [{"kind": "Deployment", "controller": true}]}}
	_editable(fixture.create(object.union(_workload("ReplicaSet", "app:1"), owned))) == set()
}

test_only_an_added_ephemeral_container_is_editable if {
	old := fixture.pod({"ephemeralContainers": [{"name": "first"}]}).request.object
	new := fixture.pod({"ephemeralContainers": [{"name": "first"}, {"name": "second"}]}).request.object
	review := object.union(fixture.review("UPDATE", new, old), {"request": {"subResource": "ephemeralcontainers"}})
	_editable(review) == {["ephemeralContainers", 1]}
}
