package load

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/bundle"
	"postern.dev/postern/policies/stored"
)

// storing gives a function that compiles the cluster's objects beside some files, as one loader does at each change.
func storing(t *testing.T, files map[string]string) func(manifests ...string) *Objects {
	l := &Loader{options: Options{Cluster: &stored.Source{Namespaces: []string{"admins"}}}}
	bundles := []*bundle.Bundle{must.Get(Parse(".", asFiles(files)))(t)}
	return func(manifests ...string) *Objects {
		snapshot := &stored.Snapshot{}
		for _, manifest := range manifests {
			u := must.Get(document.Objects("manifest", []byte("---\n"+manifest)))(t)[0].Object()
			snapshot.Objects = append(snapshot.Objects, stored.NewObject(kubeclient.Resource{Group: u.GroupVersionKind().Group}, u))
		}
		objects := must.Get(l.compileObjects(bundles, snapshot, policies.Settings{}))(t)
		l.objects.Store(objects)
		return objects
	}
}

func storedTemplate(kind, body string) string {
	return fmt.Sprintf(`{apiVersion: templates.gatekeeper.sh/v1, kind: ConstraintTemplate, metadata: {name: %s}, spec: {
  crd: {spec: {names: {kind: %s}}}, targets: [{target: admission.k8s.gatekeeper.sh, rego: %q}]}}`,
		strings.ToLower(kind), kind, "package p\nviolation[{\"msg\": msg}] { msg := "+body+" }")
}

func storedConstraint(kind, name, spec string) string {
	return fmt.Sprintf("{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: %s, metadata: {name: %s}, spec: {%s}}", kind, name, spec)
}

func storedRego(name, text string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, data: {p.rego: %q},
  metadata: {name: %s, namespace: admins, labels: {openpolicyagent.org/policy: rego}}}`, text, name)
}

func podIn(namespace string) string {
	return strings.ReplaceAll(`{uid: "1", operation: CREATE, namespace: NS, name: a, kind: {version: v1, kind: Pod},
  resource: {version: v1, resource: pods}, object: {apiVersion: v1, kind: Pod, metadata: {name: a, namespace: NS}}}`, "NS", namespace)
}

// expectObjects compares what a pod is denied for, and the names of the objects that have problems.
func expectObjects(t *testing.T, objects *Objects, wantDenials string, wantBroken ...string) {
	t.Helper()
	if got := denials(t, objects.Set, nil, podIn("shop")); got != wantDenials {
		t.Errorf("got the denials %q, want %q", got, wantDenials)
	}
	var broken []string
	for _, address := range slices.Sorted(maps.Keys(objects.Problems)) {
		broken = append(broken, address[strings.LastIndex(address, "/")+1:])
	}
	if !slices.Equal(broken, wantBroken) {
		t.Errorf("got the problems %q, want some with %q", objects.Problems, wantBroken)
	}
}

func TestABrokenObjectStopsNothingElseAndItsLastGoodVersionServes(t *testing.T) {
	t.Parallel()
	compile := storing(t, nil)
	a, b, typo := storedConstraint("A", "one", ""), storedConstraint("B", "two", ""), storedConstraint("A", "typo", "mach: {}")

	expectObjects(t, compile(a, typo, storedTemplate("A", `"a1"`), storedTemplate("B", "nothing()")), "a1", "typo", "b")
	objects := compile(a, b, storedTemplate("A", "nothing()"), storedTemplate("B", `"b1"`))
	expectObjects(t, objects, "a1; b1", "a")
	wantError(t, objects.Set.Notices.Err(), "its last good version is serving")
	expectObjects(t, compile(a, b, storedTemplate("A", "nothing()"), storedTemplate("B", `"b2"`)), "a1; b2", "a")
	expectObjects(t, compile(a, b, storedTemplate("B", `"b2"`)), "b2", "one")
	expectObjects(t, compile(), "")
}

func TestAFileWinsOverAnObjectThatRepeatsIt(t *testing.T) {
	t.Parallel()
	compile := storing(t, map[string]string{"a.yaml": "---\n" + storedTemplate("A", `"from the file"`)})
	expectObjects(t, compile(storedConstraint("A", "one", ""), storedTemplate("A", `"from the cluster"`)), "from the file", "a")
}

func TestConfigMapsMayNeedEachOtherInAnyOrder(t *testing.T) {
	t.Parallel()
	caller := storedRego("a-caller", "package p\ndeny contains data.lib.text(input.request.name)")
	library := storedRego("z-library", "package lib\ntext(name) := concat(\" \", [\"no\", name])")
	expectObjects(t, storing(t, nil)(caller, storedRego("broken", "package"), library), "no a", "broken")
}

func TestKyvernosExceptionsReachOnlyTheirOwnNamespace(t *testing.T) {
	t.Parallel()
	const (
		inCEL = `{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: p}, spec: {validationActions: [Deny],
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]},
  validations: [{expression: "false", message: denied}]}}`
		fromCEL = `{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: e, namespace: %s},
  spec: {policyRefs: [{name: p, kind: ValidatingPolicy}]}}`
		withRules = `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {rules: [{name: r,
  match: {any: [{resources: {kinds: [Pod]}}]}, validate: {failureAction: Enforce, cel: {expressions: [{expression: "false"}]}}}]}}`
		fromRules = `{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e, namespace: %s},
  spec: {exceptions: [{policyName: p, ruleNames: [r]}], match: {any: [{resources: {kinds: [Pod]}}]}}}`
	)
	for policy, exception := range map[string]string{inCEL: fromCEL, withRules: fromRules} {
		for namespace, wantExcused := range map[string]bool{"shop": true, "blog": false, "admins": true} {
			objects := storing(t, nil)(policy, fmt.Sprintf(exception, namespace))
			if got := denials(t, objects.Set, nil, podIn("shop")); (got == "") != wantExcused || len(objects.Problems) > 0 {
				t.Errorf("got %q and the problems %q with\n"+exception, got, objects.Problems, namespace)
			}
		}
	}
}

func TestANamespacedObjectMayNotReadAnotherNamespace(t *testing.T) {
	t.Parallel()
	for want, manifest := range map[string]string{
		"only from its own namespace": `{apiVersion: kyverno.io/v1, kind: Policy, metadata: {name: p, namespace: shop}, spec: {rules: [{name: r,
  match: {any: [{resources: {kinds: [Pod]}}]}, validate: {cel: {expressions: [{expression: "false"}],
  paramKind: {apiVersion: v1, kind: ConfigMap}, paramRef: {name: a, namespace: blog}}}}]}}`,
		"may not read the cluster": `{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: e, namespace: shop},
  spec: {matchConditions: [{name: a, expression: "size(resource.List('v1', 'configmaps', 'blog').items) > 0"}]}}`,
	} {
		wantError(t, storing(t, nil)(manifest).Set.Notices.Err(), want)
	}
}

func TestTheAPIServersOwnPolicyRunsOnlyOutsideAdmission(t *testing.T) {
	t.Parallel()
	const binding = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %s},
  spec: {policyName: %[1]s, validationActions: [Deny]}}`
	set := storing(t, nil)(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: p}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]},
  validations: [{expression: "false"}]}}`, fmt.Sprintf(binding, "p"), fmt.Sprintf(binding, "gone")).Set
	must.Succeed(t, set.Notices.Err())

	policy, request := set.Policies[0], requestOf(t, nil, podIn("shop"))
	for point, wantRun := range map[policies.Point]bool{policies.AtAdmission: false, policies.AtScan: true} {
		request.Point = point
		if skipped := policy.Skip(policies.Validate, request); (skipped == "") != wantRun || (policy.ActionAt(point) != "") != wantRun {
			t.Errorf("at %s it is skipped for %q, and has the action %q", point, skipped, policy.ActionAt(point))
		}
	}
}

func TestAMutatorThatWouldStopAnotherIsRefused(t *testing.T) {
	t.Parallel()
	const mutator = `{apiVersion: mutations.gatekeeper.sh/v1, kind: Assign, metadata: {name: %s}, spec: {
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}], location: %q, parameters: {assign: {value: a}}}}`
	l := &Loader{options: Options{Cluster: &stored.Source{}}}
	l.objects.Store(storing(t, nil)(fmt.Sprintf(mutator, "first", "spec.containers[name: *].image")))

	for _, c := range []struct {
		name, location string
		wantRefused    bool
	}{
		{"second", "spec.containers.image", true},
		{"second", "spec.hostname", false},
		{"first", "spec.containers.image", false},
	} {
		request := requestOf(t, nil, `{uid: "1", operation: CREATE, kind: {group: mutations.gatekeeper.sh, version: v1, kind: Assign},
  resource: {group: mutations.gatekeeper.sh, version: v1, resource: assign}, object: `+fmt.Sprintf(mutator, c.name, c.location)+"}")
		if result := must.Get(l.guard(t.Context(), request))(t); (len(result.Findings) > 0) != c.wantRefused {
			t.Errorf("%s at %s: got %v", c.name, c.location, result.Findings)
		}
	}
}

func TestANamespacedPolicyBringsNoDeletesToTheConstraints(t *testing.T) {
	t.Parallel()
	set := storing(t, nil)(storedTemplate("A", `"a"`), storedConstraint("A", "one", ""),
		`{apiVersion: kyverno.io/v1, kind: Policy, metadata: {name: p, namespace: blog}, spec: {rules: [{name: r,
  match: {any: [{resources: {kinds: [Pod], operations: [DELETE]}}]}, validate: {cel: {expressions: [{expression: "true"}]}}}]}}`).Set

	matcher := must.Get(match.Compile(set.Policies[0].Rules...))(t)
	for operation, want := range map[string]bool{match.Create: true, match.Update: true, match.Delete: false} {
		request := requestOf(t, nil, podIn("shop"))
		request.Operation = operation
		if got := matcher.CoversRoute(&request.Attributes); got != want {
			t.Errorf("the constraint covers %s: %t, want %t", operation, got, want)
		}
	}
}
