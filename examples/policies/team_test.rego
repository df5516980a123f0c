package team_test

import data.team

_pod(labels) := {"request": {"object": {"metadata": {"labels": labels}}}}

test_a_pod_with_no_team_gets_one if {
	patch := team.patch with input as _pod({})
	patch == {{"op": "add", "path": ["metadata", "labels", "example.com/team"], "value": "unknown"}}
}

test_an_unknown_team_is_warned_about if {
	team.warn == {"set the label example.com/team"} with input as _pod({"example.com/team": "unknown"})
}

test_a_pod_with_a_team_is_left_alone if {
	count(team.patch | team.warn) == 0 with input as _pod({"example.com/team": "shop"})
}
