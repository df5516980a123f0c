package operator

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/policies"
)

// A webhook is the admission chain with only capabilities in it, and no cluster.
type webhook struct {
	t         *testing.T
	evaluator *admission.Evaluator
	metrics   *prometheus.Registry
	log       *strings.Builder
}

func newWebhook(t *testing.T, options admission.Options, capabilities ...*capability.Capability) webhook {
	t.Helper()
	w := webhook{t: t, metrics: prometheus.NewRegistry(), log: &strings.Builder{}}
	options.Log = slog.New(slog.NewTextHandler(w.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	m, err := Load(Settings{Name: "m"}, capabilities)
	w.must(err)
	h, err := New(m, Options{Log: options.Log, Metrics: w.metrics})
	w.must(err)
	options.Capabilities = h.Policies()
	w.evaluator, err = admission.New(options)
	w.must(err)
	return w
}

func (w webhook) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// A review is for a core kind, a Pod unless named. An empty object is null.
type review struct {
	operation, kind, namespace, object, old string
	dryRun                                  bool
}

func (w webhook) ask(ctx context.Context, phase policies.Phase, r review) *admissionv1.AdmissionResponse {
	w.t.Helper()
	kind := cmp.Or(r.kind, "Pod")
	request := &admissionv1.AdmissionRequest{
		UID: "u", Operation: admissionv1.Operation(cmp.Or(r.operation, match.Create)), Namespace: cmp.Or(r.namespace, "shop"), DryRun: &r.dryRun,
		Kind:     metav1.GroupVersionKind{Version: "v1", Kind: kind},
		Resource: metav1.GroupVersionResource{Version: "v1", Resource: kinds.Plural(kind)},
	}
	request.Object.Raw, request.OldObject.Raw = []byte(cmp.Or(r.object, "null")), []byte(cmp.Or(r.old, "null"))
	exchange := admissionv1.AdmissionReview{TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: request}
	body, err := json.Marshal(exchange)
	w.must(err)
	body, err = w.evaluator.Answer(ctx, phase, body)
	w.must(err)
	w.must(json.Unmarshal(body, &exchange))
	return exchange.Response
}

func (w webhook) validate(r review) *admissionv1.AdmissionResponse {
	w.t.Helper()
	return w.ask(w.t.Context(), policies.Validate, r)
}

// expectMutation also checks that sending the result again gives no patch.
func (w webhook) expectMutation(r review, want string) *admissionv1.AdmissionResponse {
	w.t.Helper()
	response := w.ask(w.t.Context(), policies.Mutate, r)
	got := []byte(r.object)
	if response.Patch != nil {
		patch, err := jsonpatch.DecodePatch(response.Patch)
		w.must(err)
		got, err = patch.Apply(got)
		w.must(err)
	}
	if !response.Allowed || !jsonpatch.Equal(got, []byte(want)) {
		w.t.Errorf("result %v\n got %s\nwant %s", response.Result, got, want)
	}
	r.object = string(got)
	if again := w.ask(w.t.Context(), policies.Mutate, r); again.Patch != nil {
		w.t.Errorf("a second pass patched %s", again.Patch)
	}
	return response
}

func (w webhook) expectDenial(response *admissionv1.AdmissionResponse, code int32, message string) {
	w.t.Helper()
	if response.Allowed || response.Result.Code != code || response.Result.Message != message {
		w.t.Errorf("got %+v, want %d %q", response.Result, code, message)
	}
}

// calls counts the callbacks that ended with a verdict.
func (w webhook) calls(v callVerdict) (count uint64) {
	w.t.Helper()
	families, err := w.metrics.Gather()
	w.must(err)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			for _, label := range metric.GetLabel() {
				if label.GetName() == "verdict" && label.GetValue() == string(v) {
					count += metric.GetHistogram().GetSampleCount()
				}
			}
		}
	}
	return count
}
