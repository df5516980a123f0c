package report_test

import (
	"encoding/json"
	"encoding/xml"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/admission/report"
	"postern.dev/postern/policies"
)

func finding(policy string, action policies.Action, message, field string, line int) report.Finding {
	found := policies.Finding{Policy: policy, Action: action, Message: message, Field: field}
	return report.Finding{Finding: found, File: "my app/pod.yaml", Line: line}
}

func deniedPod() report.Object {
	return report.Object{
		APIVersion: "v1", Kind: "Pod", Namespace: "shop", Name: "web", UID: "1234", File: "my app/pod.yaml", Line: 1,
		Findings: []report.Finding{
			finding("root", policies.Deny, "no <root> & no\nsudo", "spec.user", 7),
			finding("team", policies.Warn, "name a team", "", 1),
		},
		Passed: []string{"tags"},
	}
}

func cleanNode() report.Object {
	return report.Object{APIVersion: "v1", Kind: "Node", Name: "one", UID: "5678", File: "node.yaml", Line: 1, Allowed: true}
}

func write(t *testing.T, format func(io.Writer) report.Writer, objects ...report.Object) string {
	t.Helper()
	var out strings.Builder
	var summary report.Summary
	writer := format(&out)
	for _, object := range objects {
		summary.Count(object)
		if err := writer.Add(object); err != nil {
			t.Fatal(err)
		}
	}
	if err := writer.Finish(summary); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// sameData compares two JSON or YAML texts by what they hold.
func sameData(t *testing.T, want, got string) {
	t.Helper()
	var wantData, gotData any
	if err := yaml.Unmarshal([]byte(want), &wantData); err != nil {
		t.Fatal(err)
	}
	if err := yaml.Unmarshal([]byte(got), &gotData); err != nil {
		t.Fatalf("%v in\n%s", err, got)
	}
	if diff := cmp.Diff(wantData, gotData); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTextKeepsEachFindingOnOneLine(t *testing.T) {
	want := `my app/pod.yaml:7: deny: Pod/shop/web: [root] no <root> & no sudo
my app/pod.yaml:1: warn: Pod/shop/web: [team] name a team

2 objects: 1 denied, 1 with warnings
`
	if diff := cmp.Diff(want, write(t, report.Text, deniedPod(), cleanNode())); diff != "" {
		t.Error(diff)
	}
}

func TestJSONIsWholeForAnyNumberOfObjects(t *testing.T) {
	all := []report.Object{cleanNode(), deniedPod(), cleanNode()}
	all[1].Passed = nil
	for count := range len(all) + 1 {
		var got struct {
			Objects []report.Object
			Summary report.Summary
		}
		text := write(t, report.JSON, all[:count]...)
		if err := json.Unmarshal([]byte(text), &got); err != nil {
			t.Fatalf("%v in\n%s", err, text)
		}
		diff := cmp.Diff(all[:count], got.Objects, cmpopts.EquateComparable(report.Finding{}))
		if diff != "" || got.Summary.Objects != count {
			t.Errorf("%d objects gave %+v and %s", count, got.Summary, diff)
		}
	}
}

func TestAFindingInJSONKeepsItsOrderAndItsText(t *testing.T) {
	pod := deniedPod()
	pod.Findings[0].Error = true
	want := `
        {
          "policy": "root",
          "action": "deny",
          "message": "no <root> & no\nsudo",
          "field": "spec.user",
          "file": "my app/pod.yaml",
          "line": 7,
          "error": true
        },`
	if got := write(t, report.JSON, pod); !strings.Contains(got, want) {
		t.Errorf("want%s\nin\n%s", want, got)
	}
}

func TestSARIF(t *testing.T) {
	format := func(w io.Writer) report.Writer {
		return report.SARIF(w, "1.0", []*policies.Policy{{Name: "root", Title: "No user in {0}", Description: "Set one.", Severity: "high"}})
	}
	sameData(t, `
$schema: https://json.schemastore.org/sarif-2.1.0.json
version: 2.1.0
runs:
- tool:
    driver:
      name: postern
      version: "1.0"
      rules:
      - id: root
        shortDescription: {text: "No user in {{0}}"}
        fullDescription: {text: Set one.}
        help: {text: Set one.}
        properties: {tags: [security], security-severity: "8.0"}
      - {id: team, shortDescription: {text: team}, fullDescription: {text: team}, help: {text: team}}
  results:
  - ruleId: root
    ruleIndex: 0
    level: error
    partialFingerprints: {primaryLocationLineHash: HASH}
    message: {text: "Pod/shop/web: no <root> & no\nsudo"}
    locations: [{physicalLocation: {artifactLocation: {uri: my%20app/pod.yaml}, region: {startLine: 7}}}]
  - ruleId: team
    ruleIndex: 1
    level: warning
    partialFingerprints: {primaryLocationLineHash: HASH}
    message: {text: "Pod/shop/web: name a team"}
    locations: [{physicalLocation: {artifactLocation: {uri: my%20app/pod.yaml}, region: {startLine: 1}}}]
`, fingerprint.ReplaceAllString(write(t, format, deniedPod()), "HASH"))
	if clean := write(t, format, cleanNode()); !strings.Contains(clean, `"results": []`) {
		t.Errorf("a clean run needs an empty list of results, got\n%s", clean)
	}
}

func TestJUnitFailsOnlyWhatIsDenied(t *testing.T) {
	type testCase struct {
		Name    string `xml:"name,attr"`
		Failure string `xml:"failure"`
		Output  string `xml:"system-out"`
	}
	type suites struct {
		Tests    int        `xml:"tests,attr"`
		Failures int        `xml:"failures,attr"`
		Cases    []testCase `xml:"testsuite>testcase"`
	}
	var got suites
	if err := xml.Unmarshal([]byte(write(t, report.JUnit, deniedPod(), cleanNode())), &got); err != nil {
		t.Fatal(err)
	}
	want := suites{Tests: 2, Failures: 1, Cases: []testCase{
		{
			Name:    "Pod/shop/web",
			Failure: "my app/pod.yaml:7: deny: Pod/shop/web: [root] no <root> & no sudo",
			Output:  "my app/pod.yaml:1: warn: Pod/shop/web: [team] name a team",
		},
		{Name: "Node/one"},
	}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestPolicyReports(t *testing.T) {
	format := func(w io.Writer) report.Writer {
		about := []*policies.Policy{{Name: "root", Severity: "high", Category: "Pods"}, {Name: "team", Severity: "dire"}}
		return report.PolicyReports(w, "acme", about, time.Unix(60, 0))
	}
	sameData(t, `
apiVersion: wgpolicyk8s.io/v1alpha2
kind: PolicyReport
metadata:
  name: acme-1234
  namespace: shop
  labels: {app.kubernetes.io/managed-by: postern}
  ownerReferences: [{apiVersion: v1, kind: Pod, name: web, uid: "1234"}]
scope: {apiVersion: v1, kind: Pod, namespace: shop, name: web, uid: "1234"}
summary: {pass: 1, fail: 1, warn: 1, error: 0, skip: 0}
results:
- source: postern
  policy: root
  result: fail
  message: "no <root> & no\nsudo"
  category: Pods
  severity: high
  properties: {action: deny, field: spec.user}
  timestamp: &at {seconds: 60, nanos: 0}
- {source: postern, policy: team, result: warn, message: name a team, properties: {action: warn}, timestamp: *at}
- {source: postern, policy: tags, result: pass, timestamp: *at}
`, write(t, format, deniedPod()))

	node := cleanNode()
	if unjudged := write(t, format, node); unjudged != "" {
		t.Errorf("an object that no policy judged got a report:\n%s", unjudged)
	}
	node.Passed = []string{"tags"}
	if got := write(t, format, node); !strings.Contains(got, "kind: ClusterPolicyReport") {
		t.Errorf("a cluster-scoped object got\n%s", got)
	}
}
