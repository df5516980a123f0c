package builtin.baseline.apparmor_test

import data.builtin.baseline.apparmor
import data.builtin.lib.fixture

test_fail_field if {
	result := apparmor.deny with input as fixture.context({"appArmorProfile": {"type": "Unconfined"}})
	result == {fixture.on_container(
		"securityContext.appArmorProfile.type",
		`securityContext.appArmorProfile.type must be RuntimeDefault or Localhost, not "Unconfined"`,
	)}
}

test_fail_annotation if {
	result := apparmor.deny with input as fixture.create({"kind": "Pod", "metadata": {"annotations": {"container.apparmor.security.beta.kubernetes.io/app": "unconfined"}}})
	result == {{
		"msg": `pod: annotation container.apparmor.security.beta.kubernetes.io/app must be runtime/default or localhost/NAME, not "unconfined"`,
		"field": `metadata.annotations["container.apparmor.security.beta.kubernetes.io/app"]`,
	}}
}

test_success_field if {
	result := apparmor.deny with input as fixture.pod({"securityContext": {"appArmorProfile": {"type": "RuntimeDefault"}}})
	result == set()
}

test_success_annotation if {
	result := apparmor.deny with input as fixture.create({"kind": "Pod", "metadata": {"annotations": {"container.apparmor.security.beta.kubernetes.io/app": "localhost/strict"}}})
	result == set()
}
