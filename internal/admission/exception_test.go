package admission

import (
	"testing"

	"postern.dev/postern/internal/admission/inventory"
	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
)

func TestASelectorOnASubresourceTestsItsParent(t *testing.T) {
	cluster := inventory.Objects([]fields{
		pod(t, `name: vault, namespace: shop, labels: {tier: secret}`, ""),
		pod(t, `name: broken, namespace: shop, labels: {tier: secret, debug: allowed}`, ""),
		pod(t, `name: web, namespace: shop`, ""),
	})
	sources := []string{
		policy("guard", `match: {kinds: [Pod], subresources: [exec, eviction], labels: {tier: secret}}`, `deny contains "no"`),
		exception(`policy: guard, match: {labels: {debug: allowed}}`),
	}
	on := func(name, operation, subresource, body string) []byte {
		pods := fields{"version": "v1", "resource": "pods"}
		return reviewOf(t, operation, object(t, body), nil, "name", name, "resource", pods, "subResource", subresource)
	}
	exec := func(name string) []byte {
		return on(name, match.Connect, "exec", `{apiVersion: v1, kind: PodExecOptions}`)
	}
	eviction := on("vault", match.Create, "eviction", `{apiVersion: policy/v1, kind: Eviction, metadata: {labels: {debug: allowed}}}`)

	e := newEvaluator(t, Options{Cluster: cluster}, sources...)
	expect(t, "a Pod with the label", verdict(t, e, policies.Validate, exec("vault")), "403 [guard] no")
	expect(t, "one without", verdict(t, e, policies.Validate, exec("web")), "allowed")
	expect(t, "one that is excused", verdict(t, e, policies.Validate, exec("broken")), "allowed")
	expect(t, "the caller's own labels", verdict(t, e, policies.Validate, eviction), "403 [guard] no")
	expect(t, "one that is gone", verdict(t, e, policies.Validate, exec("gone")),
		`404 [guard] error: read the labels of pods "gone": not found`)
	expect(t, "with no cluster", verdict(t, newEvaluator(t, Options{}, sources...), policies.Validate, exec("web")),
		`500 [guard] error: read the labels of pods "web": no cluster is configured`)
}

func TestAnExceptionCanCoverAUser(t *testing.T) {
	e := newEvaluator(t, Options{}, policy("p", "", `deny contains "no"`), exception(`policy: p, match: {userGroups: [platform]}`))
	by := func(group string) []byte {
		return create(t, pod(t, "name: a", ""), "userInfo", fields{"username": "ops", "groups": []string{group}})
	}
	expect(t, "in the group", verdict(t, e, policies.Validate, by("platform")), "allowed")
	expect(t, "in another", verdict(t, e, policies.Validate, by("staff")), "403 [p] no")
}

func TestAnExceptionCanCoverOneContainer(t *testing.T) {
	const (
		mesh   = `{name: proxy, image: example.com/mesh:1, bad: true}`
		good   = `{name: app, image: example.com/app:1}`
		bad    = `{name: app, image: example.com/app:1, bad: true}`
		forged = `{name: proxy, image: example.com/app:1, bad: true}`
	)
	excuse := exception(`policy: p, match: {}, containers: [proxy], images: ["example.com/mesh:*"]`)
	byField := policy("p", "", `deny contains {"msg": c.name, "field": sprintf("spec.containers[%d].bad", [i])} if {
	some i, c in o.spec.containers
	c.bad
}
deny contains "the host's network" if o.spec.hostNetwork`)
	inOneMessage := constraint("p", "", `violation[{"msg": concat("+", names)}] {
	names := [c.name | c := input.review.object.spec.containers[_]; c.bad]
	count(names) > 0
}`)

	for name, c := range map[string]struct{ policy, spec, want string }{
		"the container is excused":        {byField, "containers: [" + mesh + ", " + good + "]", "allowed"},
		"its neighbour is not":            {byField, "containers: [" + mesh + ", " + bad + "]", "403 [p] app (spec.containers[1].bad)"},
		"nor is the Pod":                  {byField, "hostNetwork: true, containers: [" + mesh + "]", "403 [p] the host's network"},
		"nor its name with another image": {byField, "containers: [" + forged + "]", "403 [p] proxy (spec.containers[0].bad)"},
		"a finding needs no field":        {inOneMessage, "containers: [" + good + ", " + mesh + "]", "allowed"},
		"one message may be about both":   {inOneMessage, "containers: [" + mesh + ", " + bad + "]", "403 [p] app"},
	} {
		e := newEvaluator(t, Options{}, c.policy, excuse)
		expect(t, name, verdict(t, e, policies.Validate, create(t, pod(t, "name: a", c.spec))), c.want)
	}

	mutator := policy("p", "", `patch contains {"op": "add", "path": ["spec", "containers", i, "tty"], "value": true} if {
	some i, _ in o.spec.containers
}`)
	e := newEvaluator(t, Options{}, mutator, excuse)
	review := create(t, pod(t, "name: a", "containers: ["+mesh+", "+good+"]"))
	expect(t, "a mutator leaves it alone", verdict(t, e, policies.Mutate, review),
		`allowed; [{"op":"add","path":"/spec/containers/1/tty","value":true}]`)
	expect(t, "the decision says so", len(must.Get(e.Mutate(t.Context(), review))(t).Excused), 1)

	workload := object(t, `{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {template: {spec: {containers: [
  {name: proxy, image: example.com/mesh:1, securityContext: {privileged: true}}, `+good+`]}}}}`)
	e = newEvaluator(t, Options{}, "builtin:baseline", exception(`policy: baseline/privileged, match: {}, containers: [proxy]`))
	expect(t, "in a workload", must.Get(e.Check(t.Context(), []fields{workload}, CheckOptions{Templates: true}))(t)[0].Allowed, true)
}
