package builtin.baseline.selinux_test

import data.builtin.baseline.selinux
import data.builtin.lib.fixture

test_fail_type if {
	result := selinux.deny with input as fixture.context({"seLinuxOptions": {"type": "spc_t"}})
	result == {fixture.on_container(
		"securityContext.seLinuxOptions.type",
		`securityContext.seLinuxOptions.type must not be "spc_t"`,
	)}
}

test_fail_user_and_role if {
	result := selinux.deny with input as fixture.pod({"securityContext": {"seLinuxOptions": {"user": "root", "role": "admin"}}})
	result == {
		fixture.on_pod("securityContext.seLinuxOptions.user", `securityContext.seLinuxOptions.user must not be set (it is "root")`),
		fixture.on_pod("securityContext.seLinuxOptions.role", `securityContext.seLinuxOptions.role must not be set (it is "admin")`),
	}
}

test_success_container_type_and_level if {
	result := selinux.deny with input as fixture.context({"seLinuxOptions": {"type": "container_t", "level": "s0"}})
	result == set()
}
