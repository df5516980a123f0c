package builtin.harden.run_as_non_root_test

import data.builtin.harden.run_as_non_root
import data.builtin.lib.fixture

test_fills_unset if {
	result := run_as_non_root.patch with input as fixture.pod({})
	result == {fixture.filled(["runAsNonRoot"], true)}
}

test_keeps_false if {
	result := run_as_non_root.patch with input as fixture.context({"runAsNonRoot": false})
	result == set()
}

test_keeps_what_the_pod_says if {
	result := run_as_non_root.patch with input as fixture.pod({"securityContext": {"runAsNonRoot": false}})
	result == set()
}

test_skips_root if {
	result := run_as_non_root.patch with input as fixture.context({"runAsUser": 0})
	result == set()
}

test_skips_inherited_root if {
	result := run_as_non_root.patch with input as fixture.pod({"securityContext": {"runAsUser": 0}})
	result == set()
}

test_skips_user_namespace if {
	result := run_as_non_root.patch with input as fixture.pod({"hostUsers": false})
	result == set()
}
