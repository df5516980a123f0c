package admission

import (
	"fmt"
	"strings"
	"testing"

	"postern.dev/postern/internal/admission/inventory"
	"postern.dev/postern/internal/fault/must"
)

const cronJob = `{apiVersion: batch/v1, kind: CronJob, metadata: {name: report},
  spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: app, image: app, securityContext: {privileged: true}}]}}}}}}`

func check(t *testing.T, e *Evaluator, text string, options CheckOptions) []Checked {
	t.Helper()
	given := objects(t, text)
	checked, err := e.Check(t.Context(), given, options)
	must.Succeed(t, err)
	expect(t, "the caller's objects", string(encode(t, given)), string(encode(t, objects(t, text))))
	return checked
}

func TestCheckDefaultsThenMutatesThenValidates(t *testing.T) {
	e := newEvaluator(t, Options{}, policy("p", "", `
		patch contains {"op": "add", "path": "/spec/ports/-", "value": {"port": 81}} if o.spec.type == "ClusterIP"
		deny contains sprintf("%v %v %v", [input.request.namespace, input.request.dryRun, o.spec.ports])`))
	const service = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {}}"
	checked := check(t, e, service, CheckOptions{Namespace: "shop"})[0]
	expect(t, "findings", fmt.Sprint(checked.Findings), `[[p] shop true [{"port": 81, "protocol": "TCP", "targetPort": 81}]]`)
	expect(t, "patch", string(encode(t, checked.Patch)), `[{"op":"add","path":"/spec/ports","value":[{"port":81}]}]`)
	expect(t, "recorded", len(e.Recent(0).Decisions), 0)

	stored := check(t, e, service, CheckOptions{Stored: true})[0]
	expect(t, "a stored object is taken as it is", fmt.Sprint(stored.Allowed, stored.Patch, stored.Matched), "true [] [p]")
}

func TestPodPoliciesReachTemplatesOnce(t *testing.T) {
	e := newEvaluator(t, Options{}, "builtin:baseline",
		policy("named", "", `deny contains sprintf("%s has no team", [o.metadata.name]) if not o.metadata.labels.team`),
		policy("pods", "match: {kinds: [Pod]}", labelling("a")+`
			deny contains {"msg": o.spec.containers[0].imagePullPolicy, "field": "spec.containers[0].image"} if o.metadata.labels.a`))
	var got []string
	checked := check(t, e, cronJob, CheckOptions{Templates: true})[0]
	for _, finding := range checked.Findings {
		got = append(got, finding.Policy+" "+finding.Field)
	}
	expect(t, "findings", strings.Join(got, "\n"),
		`baseline/privileged spec.jobTemplate.spec.template.spec.containers[0].securityContext.privileged
named 
pods spec.jobTemplate.spec.template.spec.containers[0].image`)
	expect(t, "the Pod's patch is not the workload's", len(checked.Patch), 0)
	expect(t, "without templates", len(check(t, e, cronJob, CheckOptions{})[0].Findings), 2)
}

func TestTheSetIsItsOwnInventoryAndNamespaces(t *testing.T) {
	e := newEvaluator(t, Options{},
		constraint("peers", "match: {kinds: [{kinds: [Service]}], namespaceSelector: {matchLabels: {tier: prod}}}",
			`violation[{"msg": concat(",", {name | data.inventory.namespace[_].v1.Service[name]})}] { true }`),
		policy("fresh", "match: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}}", denies))
	const set = `{apiVersion: v1, kind: Service, metadata: {name: a, namespace: shop}}
---
{apiVersion: v1, kind: Service, metadata: {name: b}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: prod}}}`
	cluster := inventory.Objects(objects(t, "{apiVersion: v1, kind: Service, metadata: {name: live, namespace: other}}"))
	checked := check(t, e, set, CheckOptions{Cluster: cluster})
	expect(t, "findings", fmt.Sprint(checked[0].Findings, checked[1].Findings, checked[2].Findings), "[[peers] a,b,live] [[fresh] no] []")
}

func TestCheckSurvivesObjectsOfTheWrongShape(t *testing.T) {
	e := newEvaluator(t, Options{}, policy("p", "", `warn contains "seen"`))
	for _, kind := range []string{
		"v1 Pod", "v1 Secret", "v1 Service", "v1 Namespace", "apps/v1 Deployment", "batch/v1 Job", "networking.k8s.io/v1 NetworkPolicy",
	} {
		for _, rest := range []string{
			"",
			"metadata: 1, spec: [], data: 1, stringData: {a: b}",
			"spec: {template: {metadata: [], spec: {containers: [1, {resources: {limits: {a: {}}}}]}}, ports: [{}], volumes: [{}]}",
		} {
			apiVersion, kind, _ := strings.Cut(kind, " ")
			checked := check(t, e, fmt.Sprintf("{apiVersion: %s, kind: %s, %s}", apiVersion, kind, rest), CheckOptions{Templates: true})
			expect(t, kind+" "+rest, fmt.Sprint(checked[0].Findings), "[[p] seen]")
		}
	}
}
