package builtin.lib.pod_test

import data.builtin.lib.finding
import data.builtin.lib.fixture
import data.builtin.lib.pod

_template := {"metadata": {"annotations": {"a": "b"}}, "spec": {"containers": [{"name": "app"}]}}

_holders := {
	"spec.containers[0].image": object.union({"kind": "Pod"}, _template),
	"template.spec.containers[0].image": {"kind": "PodTemplate", "template": _template},
	"spec.template.spec.containers[0].image": {"kind": "Deployment", "spec": {"template": _template}},
	"spec.jobTemplate.spec.template.spec.containers[0].image": {
		"kind": "CronJob",
		"spec": {"jobTemplate": {"spec": {"template": _template}}},
	},
}

test_finds_the_pod_in_every_kind if {
	every field, holder in _holders {
		review := fixture.create(holder)
		pod.spec == _template.spec with input as review
		pod.annotations == {"a": "b"} with input as review
		found := finding.about(["containers", 0], "image", "is wrong") with input as review
		found == {"msg": `container "app": image is wrong`, "field": field}
	}
}

test_takes_the_kind_from_the_object_if_the_request_has_none if {
	pod.spec == _template.spec with input as {"request": {"object": object.union({"kind": "Pod"}, _template)}}
}

test_walks_every_list_of_containers if {
	review := fixture.pod({"initContainers": [{"name": "setup"}], "ephemeralContainers": [{"name": "debug"}]})
	messages := {finding.about(at, "image", "is wrong").msg | some at, _ in pod.containers} with input as review
	messages == {
		`container "app": image is wrong`,
		`init container "setup": image is wrong`,
		`ephemeral container "debug": image is wrong`,
	}
}

test_a_container_without_a_name_is_still_reported if {
	found := finding.about(["containers", 0], "image", "is wrong") with input as fixture.pod({"containers": [{}]})
	found.msg == `container "": image is wrong`
}
