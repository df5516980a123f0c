package admission

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/fault/must"
	kubeobject "postern.dev/postern/internal/kube/object"
	"postern.dev/postern/policies"
)

func logged(t *testing.T, log *bytes.Buffer) (decisions []Decision) {
	t.Helper()
	for line := range bytes.Lines(log.Bytes()) {
		decisions = append(decisions, Decision{})
		must.Succeed(t, json.Unmarshal(line, &decisions[len(decisions)-1]))
	}
	return decisions
}

func TestTheLogHoldsWhatIsNotPlainlyAllowed(t *testing.T) {
	for all, want := range map[bool]string{false: "[bad- denied]", true: "[good allowed bad- denied]"} {
		var log bytes.Buffer
		e := newEvaluator(t, Options{DecisionLog: &DecisionLog{Writer: &log, All: all}}, policy("p", "match: {names: [bad*]}", denies))
		answer(t, e, policies.Validate, create(t, pod(t, "name: good", "")))
		answer(t, e, policies.Validate, create(t, pod(t, "generateName: bad-", "")))
		var got []string
		for _, d := range logged(t, &log) {
			got = append(got, d.Name+" "+d.Verdict()+string(d.Input))
		}
		expect(t, "lines", fmt.Sprint(got), want)
	}
}

func TestNoSecretDataIsShownAnywhere(t *testing.T) {
	var log, out bytes.Buffer
	e := newEvaluator(t, Options{DecisionLog: &DecisionLog{Writer: &log, Inputs: true}, Log: slog.New(slog.NewTextHandler(&out, nil))},
		policy("a", "", `deny contains sprintf("%v is %v", [o.data.key, base64.decode(o.data.key)])`),
		policy("b", "", `deny contains "x" if to_number(base64.decode(input.request.oldObject.data.key))`),
		policy("c", "", `patch contains {"op": "add", "path": "/data/copy", "value": o.data.key}`))
	secret := object(t, `{apiVersion: v1, kind: Secret, data: {key: aHVudGVyMg==}, stringData: {s: plaintext},
		metadata: {annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"stringData":{"key":"hunter2"}}'}}}`)
	body := reviewOf(t, match.Update, secret, object(t, `{apiVersion: v1, kind: Secret, data: {key: c3dvcmRmaXNo}}`))

	expect(t, "the apiserver gets the real patch", verdict(t, e, policies.Mutate, body),
		`allowed; [{"op":"add","path":"/data/copy","value":"aHVudGVyMg=="}]`)
	checked, err := e.Check(t.Context(), []fields{secret}, CheckOptions{})
	must.Succeed(t, err)
	shown := fmt.Sprint(verdict(t, e, policies.Validate, body), log.String(), out.String(),
		string(encode(t, []any{e.Recent(0), checked[0].Findings, checked[0].Patch, kubeobject.MaskSecret(checked[0].Object)})))
	for _, value := range []string{"hunter2", "aHVudGVyMg", "swordfish", "c3dvcmRmaXNo", "plaintext"} {
		expect(t, value+" is shown", strings.Contains(shown, value), false)
	}

	replayed, err := e.Validate(t.Context(), logged(t, &log)[1].Input)
	must.Succeed(t, err)
	expect(t, "the kept input is still a review", replayed.Findings[0].String(), "[a] [masked] is [masked]")
}

func TestSecretDataIsMaskedHoweverItIsQuoted(t *testing.T) {
	const value = "base64.decode(o.data.key)"
	secret := object(t,
		`{apiVersion: v1, kind: Secret, metadata: {annotations: {example.com/original: '{"key": "hunter2\n\"\u003cb\u003e\n"}'}}}`)
	secret["data"] = fields{"key": base64.StdEncoding.EncodeToString([]byte("hunter2\n\"<b>\n"))}
	for _, rule := range []string{
		`deny contains sprintf("%q", [` + value + `])`,
		`deny contains sprintf("%v", [{"in": ` + value + `}])`,
		`deny contains json.marshal(` + value + `)`,
		`deny contains "x" if to_number(` + value + `)`,
		`deny contains {"msg": "x", "field": ` + value + `}`,
	} {
		var log bytes.Buffer
		e := newEvaluator(t, Options{DecisionLog: &DecisionLog{Writer: &log, Inputs: true}, Log: slog.New(slog.NewTextHandler(&log, nil))},
			policy("p", "", rule))
		response := verdict(t, e, policies.Validate, create(t, secret))
		if !strings.Contains(response, "[masked]") || strings.Contains(response+log.String(), "hunter2") {
			t.Errorf("%s gave %s, and logged %s", rule, response, &log)
		}
	}
}

func TestShadowModeOnlyRecords(t *testing.T) {
	var log bytes.Buffer
	writes := inGo("go", policies.Validate, "", func(r *policies.Request) (policies.Result, error) {
		expect(t, "a step's dry run", r.DryRun, true)
		return policies.Result{}, nil
	})
	e := newEvaluator(t, Options{Shadow: true, DecisionLog: &DecisionLog{Writer: &log}, Capabilities: []*policies.Policy{writes}},
		policy("a", "", labelling("a")+"\ndeny contains \"unlabelled\" if not o.metadata.labels.a"),
		policy("b", "", denies+"\nwarn contains \"hm\""))
	for _, phase := range []policies.Phase{policies.Mutate, policies.Validate} {
		expect(t, string(phase), verdict(t, e, phase, create(t, pod(t, "", ""))), "allowed")
	}
	lines := logged(t, &log)
	expect(t, "logged", fmt.Sprint(lines[0].Verdict(), lines[1].Findings, lines[1].Shadow), "mutated[[b] no [b] hm] true")
	expect(t, "counted", testutil.ToFloat64(e.metrics.findings.WithLabelValues("b", "deny")), 1)
}

func TestDecisionsCanBeFollowed(t *testing.T) {
	e := newEvaluator(t, Options{})
	followed := make(chan Page)
	go func() { followed <- e.Follow(t.Context(), 0) }()
	answer(t, e, policies.Validate, create(t, pod(t, "name: first", "")))
	page := <-followed
	expect(t, "first", page.Decisions[0].Name, "first")

	for i := range keptDecisions + 2 {
		answer(t, e, policies.Validate, create(t, pod(t, fmt.Sprint("name: p", i), "")))
	}
	page = e.Follow(t.Context(), page.Next)
	expect(t, "a slow follower", fmt.Sprintln(page.Missed, len(page.Decisions), page.Decisions[0].Name), "2 256 p2\n")

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	expect(t, "no news", len(e.Follow(ended, page.Next).Decisions), 0)
}
