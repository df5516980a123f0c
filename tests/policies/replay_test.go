package policies_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/admission/replay"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/tests/harness"
)

// logOf has a gateway judge manifests, each in the phase before it, and returns its decision log.
func logOf(t *testing.T, p harness.Postern, flags []string, phasesAndManifests ...string) string {
	t.Helper()
	log := filepath.Join(t.TempDir(), "decisions.jsonl")
	g := p.Serve(t, append(flags, "--decision-log", log)...)
	for i := 0; i < len(phasesAndManifests); i += 2 {
		object := must.Get(yaml.YAMLToJSON([]byte(phasesAndManifests[i+1])))(t)
		review := `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
			"request": {"uid": "1", "operation": "CREATE", "namespace": "shop", "object": ` + string(object) + `}}`
		g.Call(t, "POST", g.WebhookPath(phasesAndManifests[i]), review).Expect(t, 200)
	}
	return string(must.Get(os.ReadFile(log))(t))
}

func TestReplayListsWhatWouldFlip(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	log := logOf(t, p, []string{"--decision-log-inputs", "--decision-log-all"}, "validate", plainPod, "validate", privilegedPod)
	p.WriteFile(t, "log", log)
	p.WriteFile(t, "template.yaml", ownerTemplate+"---"+ownerConstraint("Service"))

	sameText(t, "2 replayed, 0 flipped\n", p.Run(t, "replay", "log", "--policies", "builtin:baseline").Expect(t, 0).Stdout)
	p.Run(t, "replay", "log", "--policies", "builtin:restricted").Expect(t, 1,
		"log:1: allowed -> denied: CREATE Pod/shop/plain\n    + deny: [restricted/capabilities]", "2 replayed, 1 flipped")
	p.Run(t, "replay", "log", "--policies", "template.yaml").Expect(t, 1,
		"log:2: denied -> allowed: CREATE Pod/shop/web\n    - deny: [baseline/privileged]", "2 replayed, 1 flipped")

	var got replay.Report
	p.Run(t, "replay", "log", "--policies", "builtin:restricted", "--policies", "builtin:harden", "-o", "json").Expect(t, 1).Decode(t, &got)
	if len(got.Flips) != 1 || got.Flips[0].Name != "plain" || got.Flips[0].After.Verdict != "mutated" {
		t.Errorf("the new mutators should run before the new validators, got %+v", got)
	}

	p.Stdin = asWindowsSavesIt("level=INFO msg=serving\n{\"level\":\"INFO\"}\n\n2027-01-01T00:00:00Z " + log + log[:50])
	p.Run(t, "replay", "-").Expect(t, 0, "(standard input):6: skipped", "2 replayed, 0 flipped")
	p.Stdin = strings.Replace(log, `"format":1`, `"format":2`, 1)
	p.Run(t, "replay", "-").Expect(t, 2, ":1: the decision has format 2")
	p.Stdin = plainPod
	p.Run(t, "replay", "-").Expect(t, 2, "no decisions")
	p.Run(t, "replay", "gone").Expect(t, 2, "gone")
}

func TestReplayOfMutations(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.WriteFile(t, "stamp.rego", "package stamp\n\n"+
		"patch contains {\"op\": \"add\", \"path\": \"/data/stamp\", \"value\": \"c3RhbXA=\"} if input.request.object.data\n")
	policies := []string{"--policies", "builtin:restricted", "--policies", "builtin:harden", "--policies", "stamp.rego"}
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {password: aHVudGVyMg==}}"
	p.Stdin = logOf(t, p, append(policies, "--decision-log-inputs"), "mutate", plainPod, "mutate", secret)

	p.Run(t, append([]string{"replay", "-"}, policies...)...).Expect(t, 0, "2 replayed, 0 flipped", "--decision-log-all")
	p.Run(t, "replay", "-", "--policies", "builtin:restricted").Expect(t, 1,
		"mutated -> denied: CREATE Pod/shop/plain", "mutated -> allowed: CREATE Secret/shop/db\n    - add /data/stamp\n", "masked in the log")
}

func TestANewMutatorDoesNotMakeAnOldDenialNew(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.Stdin = logOf(t, p, []string{"--decision-log-inputs", "--decision-log-all"}, "mutate", privilegedPod, "validate", privilegedPod)
	p.Run(t, "replay", "-", "--policies", "builtin:baseline", "--policies", "builtin:harden").Expect(t, 1, ":1: allowed -> mutated",
		"2 replayed, 1 flipped")
}

func TestReplayNeedsInputs(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.Stdin = logOf(t, p, nil, "validate", privilegedPod)
	p.Run(t, "replay", "-").Expect(t, 2, "--decision-log-inputs")
}
