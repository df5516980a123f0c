package match

import (
	"fmt"
	"strings"
	"testing"
)

func TestRulesTestWhoIsAsking(t *testing.T) {
	as := func(name string, groups ...string) *Attributes {
		return pod(func(r *Attributes) { r.Username, r.UserGroups = name, groups })
	}
	robot := as("system:serviceaccount:ci:deployer")
	for _, c := range []struct {
		rule    string
		request *Attributes
		want    Miss
	}{
		{`users: ["*@example.com"]`, as("ops@example.com"), Matched},
		{`users: ["*@example.com"]`, as("ops@example.org"), "users"},
		{`excludedUsers: [admin]`, as("admin"), "excludedUsers"},
		{`userGroups: [platform]`, as("ops", "staff", "platform"), Matched},
		{`userGroups: ["*"]`, as("ops"), "userGroups"},
		{`excludedUserGroups: ["system:*"]`, as("ops", "system:masters"), "excludedUserGroups"},
		{`serviceAccounts: [ci/*]`, robot, Matched},
		{`serviceAccounts: [shop/deployer]`, robot, "serviceAccounts"},
		{`serviceAccounts: [ci/deployer]`, as("ci:deployer"), "serviceAccounts"},
		{`excludedServiceAccounts: ["*"]`, robot, "excludedServiceAccounts"},
		{`excludedServiceAccounts: ["*"]`, as("ops"), Matched},
	} {
		matcher, err := Compile(parse(t, c.rule)...)
		if got, _ := matcher.Explain(c.request); err != nil || got != c.want {
			t.Errorf("%s for %s: got %q and %v, want %q", c.rule, c.request.Username, got, err, c.want)
		}
	}

	for rule, want := range map[string]string{
		`serviceAccounts: [deployer]`:                    "is not NAMESPACE/NAME",
		`serviceAccounts: ["system:serviceaccount:a:b"]`: "is not NAMESPACE/NAME",
		`groups: ["system:masters"]`:                     "goes under userGroups",
		`{users: [a], serviceAccounts: [a/b]}`:           "write a rule for each",
	} {
		if _, err := Compile(parse(t, rule)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", rule, err, want)
		}
	}
}

func TestParentsAreOnlyThoseThatASelectorReads(t *testing.T) {
	for _, c := range []struct{ policy, exception, want string }{
		{`{kinds: [Pod], labels: {a: b}}`, `[]`, "[]"},
		{`{kinds: [Pod], subresources: [exec]}`, `{namespaces: [a]}`, "[]"},
		{`{kinds: [Pod], subresources: [exec, eviction], labels: {a: b}}`, `[]`, "[pods]"},
		{`{kinds: [PodExecOptions]}`, `{annotations: {a: b}}`, "[pods]"},
		{`{groups: [apps], kinds: [Deployment], subresources: [scale], deleting: false}`, `[]`, "[deployments.apps]"},
		{`{groups: [argoproj.io], kinds: [Rollout], subresources: [scale], labels: {a: b}}`, `[]`, "[rollouts.argoproj.io]"},
	} {
		if got := fmt.Sprint(Parents(parse(t, c.policy), parse(t, c.exception))); got != c.want {
			t.Errorf("%s with the exception %s: got %s, want %s", c.policy, c.exception, got, c.want)
		}
	}
}
