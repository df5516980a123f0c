package policies_test

import (
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

// The policies of testdata/dialects. Each validator denies the container side of unpinnedPod, and each mutator edits every container.
var (
	dialectValidators = []string{"conftest", "gatekeeper", "kubernetes", "kyverno", "kyverno-rules"}
	dialectMutators   = []string{"gatekeeper-mutator", "kubernetes-mutator", "kyverno-mutator"}
)

const unpinnedPod = `# The object starts on line 2.
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  containers: [{name: app, image: example.com/app:1}, {name: side, image: example.com/side:latest}]
`

func withDialects(t *testing.T, p harness.Postern) harness.Postern {
	t.Helper()
	must.Succeed(t, os.CopyFS(filepath.Join(p.Dir, "policies"), os.DirFS("testdata/dialects")))
	p.WriteFile(t, "pod.yaml", unpinnedPod)
	return p
}

// forEach fills a format in with each name.
func forEach(names []string, format string) (texts []string) {
	for _, name := range names {
		texts = append(texts, fmt.Sprintf(format, name))
	}
	return texts
}

func exceptionFromAll(narrowing string) string {
	return `{apiVersion: postern.dev/v1, kind: Exception, metadata: {name: legacy},
  spec: {policies: ["*"], reason: it is old, expires: 2999-01-01, ` + narrowing + `}}`
}

func TestEveryDialectIsReportedAndBundled(t *testing.T) {
	t.Parallel()
	p := withDialects(t, harness.New(t))
	want := append(forEach(dialectValidators, "pod.yaml:2: deny: Pod/default/web: [%s] not pinned\n"), dialectMutators...)
	fromFolder := p.Run(t, "check", "-f", "pod.yaml", "--policies", "policies").Expect(t, 1, want...)
	p.Run(t, "check", "-f", "pod.yaml", "--policies", "policies", "-o", "sarif").Expect(t, 1, forEach(dialectValidators, `"ruleId": "%s"`)...)

	p.Run(t, "bundle", "build", "policies").Expect(t, 0)
	sameText(t, fromFolder.Stdout, p.Run(t, "check", "-f", "pod.yaml", "--policies", "bundle.tar.gz").Expect(t, 1).Stdout)
}

func TestAnExceptionExcusesEveryDialect(t *testing.T) {
	t.Parallel()
	p := withDialects(t, harness.New(t))
	for _, test := range []struct {
		narrowing              string
		excused, denied, edits int
	}{
		{"match: {names: [web]}", 8, 0, 0},
		{"match: {names: [other]}", 0, 5, 6},
		{"match: {}, containers: [side]", 8, 0, 3},
		{"match: {}, containers: [app]", 3, 5, 3},
	} {
		p.WriteFile(t, "policies/exception.yaml", exceptionFromAll(test.narrowing))
		var got jsonReport
		p.Run(t, "check", "-f", "pod.yaml", "--policies", "policies", "-o", "json").Decode(t, &got)
		if pod := got.Objects[0]; len(pod.Excused) != test.excused || len(pod.Findings) != test.denied || len(pod.Patch) != test.edits {
			t.Errorf("%+v: got %+v", test, pod)
		}
	}
}

func TestAFailureWithoutTheExcusedContainersExcusesNothing(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.Stdin = unpinnedPod
	p.WriteFile(t, "policies/exception.yaml", exceptionFromAll("match: {}, containers: [side]"))
	p.WriteFile(t, "policies/policy.yaml", `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: second}
spec:
  failurePolicy: Ignore
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  validations: [{expression: "object.spec.containers[1].name == 'proxy'", message: no proxy}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: second}
spec: {policyName: second, validationActions: [Deny]}
`)
	p.Run(t, "check", "-f", "-", "--policies", "policies").Expect(t, 1, "[second] no proxy")
}

func TestKyvernosExceptionsAreListedAsExcuses(t *testing.T) {
	t.Parallel()
	p := withDialects(t, harness.New(t))
	p.WriteFile(t, "exceptions.yaml", `apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: new, namespace: shop}
spec: {policyRefs: [{name: kyverno, kind: ValidatingPolicy}, {name: kyverno-mutator, kind: MutatingPolicy}]}
---
apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: old, namespace: shop}
spec: {exceptions: [{policyName: kyverno-rules, ruleNames: [pinned]}], match: {any: [{resources: {kinds: [Pod]}}]}}
`)
	var got jsonReport
	p.Run(t, "check", "-f", "pod.yaml", "--policies", "policies/kyverno.yaml", "--policies", "exceptions.yaml", "-o", "json").
		Expect(t, 0).Decode(t, &got)
	sameText(t, "[{kyverno-mutator shop/new the PolicyException at exceptions.yaml:1} "+
		"{kyverno shop/new the PolicyException at exceptions.yaml:1} "+
		"{kyverno-rules shop/old the PolicyException at exceptions.yaml:6}]", fmt.Sprint(got.Objects[0].Excused))
	if passed := got.Objects[0].Passed; len(passed) > 0 {
		t.Errorf("%q were excused, and are said to have passed", passed)
	}
}

func TestAnInstallGetsTheRulesAndRightsThatTheDialectsNeed(t *testing.T) {
	t.Parallel()
	p := withDialects(t, harness.New(t))
	p.WriteFile(t, "reads.yaml", string(must.Get(os.ReadFile("testdata/reads.yaml"))(t)))
	write := func(folder string, more ...string) string {
		manifests := []string{"manifests", "--functions", "mutate,validate", "--out", folder, "--policies", "policies"}
		p.Run(t, append(manifests, more...)...).Expect(t, 0)
		rights := must.Get(os.ReadFile(filepath.Join(p.Dir, folder, "20-rbac.yaml")))(t)
		return string(rights) + string(must.Get(os.ReadFile(filepath.Join(p.Dir, folder, "90-webhooks.yaml")))(t))
	}
	without, with := write("without"), write("with", "--policies", "reads.yaml")
	for _, resource := range []string{"limitranges", "subjectaccessreviews", "ingresses", "services"} {
		if strings.Contains(without, resource) || !strings.Contains(with, resource) {
			t.Errorf("%s should be named only with the policies that need them", resource)
		}
	}
}

func TestAConstraintIsWarnedOnlyOfDeletesOfItsOwnKinds(t *testing.T) {
	t.Parallel()
	p := withDialects(t, harness.New(t))
	for resource, want := range map[string]bool{"pods": true, "services": false} {
		p.WriteFile(t, "policies/deletes.yaml", `{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: kept}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [`+resource+`]}]},
  validations: [{expression: "false"}]}}`)
		got := p.Run(t, "check", "-f", "pod.yaml", "--policies", "policies").Expect(t, 1)
		if strings.Contains(got.Stderr, "also judges the deletes that kept asks for") != want {
			t.Errorf("%s: want a warning: %t, got %s", resource, want, got)
		}
	}
}

func TestEveryDialectIsScanned(t *testing.T) {
	t.Parallel()
	p := withDialects(t, harness.OnCluster(t))
	namespace := p.Cluster.Namespace(t)
	apply(t, p.Cluster, namespace, unpinnedPod+"---"+plainPod)
	want := append(forEach(dialectValidators, "deny: Pod/"+namespace+"/web: [%s] not pinned\n"), "2 objects: 1 denied")
	p.Run(t, "scan", "-n", namespace, "--policies", "policies").Expect(t, 1, want...)
}

func TestEveryDialectIsReloadedShadowedShownAndReplayed(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.WriteFile(t, "policies/first.rego", "package first\n\ndeny contains \"no\" if input.request.name == \"other\"\n")
	g := p.Serve(t, "--policies", "policies", "--shadow", "--decision-log", "log", "--decision-log-inputs")
	g.Client.Jar = must.Get(cookiejar.New(nil))(t)
	signIn, err := g.Client.PostForm(g.URL+"/console/sign-in", url.Values{"token": {g.Token}})
	must.Succeed(t, err)
	must.Succeed(t, signIn.Body.Close())

	withDialects(t, p)
	sandboxtest.Eventually(t, func() error {
		page := g.Call(t, http.MethodGet, "/console/policies", nil)
		for _, name := range slices.Concat(dialectValidators, dialectMutators) {
			if !strings.Contains(page.Body, ">"+name+"<small>policies/") {
				return fmt.Errorf("%s is not on the page: %s", name, page)
			}
		}
		return nil
	})

	review := `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "1", "operation": "CREATE",
		"namespace": "shop", "name": "web", "kind": {"version": "v1", "kind": "Pod"}, "resource": {"version": "v1", "resource": "pods"},
		"object": ` + string(must.Get(yaml.YAMLToJSON([]byte(unpinnedPod)))(t)) + `}}`
	for _, phase := range []string{"mutate", "validate"} {
		g.Call(t, http.MethodPost, g.WebhookPath(phase), review).Expect(t, http.StatusOK, `"response":{"uid":"1","allowed":true}`)
	}
	g.Call(t, http.MethodGet, "/console/decisions", nil).Expect(t, http.StatusOK, forEach(dialectValidators, ">%s<")...)

	p.Run(t, "replay", "log", "--policies", "policies").Expect(t, 0, "2 replayed, 0 flipped")
	flips := append(forEach(dialectValidators, "- deny: [%s] not pinned"), "/1/workingDir", "/1/tty", "/1/stdin", "2 replayed, 2 flipped")
	p.Run(t, "replay", "log", "--policies", "policies/first.rego").Expect(t, 1, flips...)
}

// Bytes stand in for time, which a test cannot measure. Building one CEL environment takes megabytes.
func TestNoDialectDoesWorkWhenTheProgramStarts(t *testing.T) {
	t.Parallel()
	trace := harness.New(t).With("GODEBUG", "inittrace=1").Run(t, "version").Expect(t, 0).Stderr
	packages := regexp.MustCompile(`init (postern.dev/postern/policies\S*) .* (\d+) bytes`).FindAllStringSubmatch(trace, -1)
	if len(packages) == 0 {
		t.Fatalf("no package of policies is in the trace:\n%s", trace)
	}
	for _, found := range packages {
		if allocated := must.Get(strconv.Atoi(found[2]))(t); allocated > 128<<10 {
			t.Errorf("%s allocates %d bytes at every start", found[1], allocated)
		}
	}
}
