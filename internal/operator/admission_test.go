package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/policies"
)

type podRequest = capability.Request[*corev1.Pod]

const barePod = `{"metadata":{"name":"web"}}`

func labelWith(key string, then error) func(context.Context, *podRequest) error {
	return func(_ context.Context, req *podRequest) error {
		capability.SetLabel(req.Object, key, "set")
		return then
	}
}

func refuse(_ context.Context, req *podRequest) error {
	return capability.Deny("no %s", req.Object.Name)
}

func declare(name string, bind func(capability.Binding[*corev1.Pod])) *capability.Capability {
	c := capability.New(name)
	bind(pods(c))
	return c
}

func TestAnAnnotationIsAddedWithItsParentAndDigitsSurvive(t *testing.T) {
	c := capability.New("c")
	pods(c).IsCreated().Mutate(func(_ context.Context, req *podRequest) error {
		capability.SetAnnotation(req.Object, "example.com/a~b", fmt.Sprint(*req.Object.Spec.ActiveDeadlineSeconds))
		return nil
	})
	const spec = `"spec":{"activeDeadlineSeconds":8611686018427387904}}`
	const added = `"example.com/a~b":"8611686018427387904","m.postern.dev/c":"succeeded"`
	w := newWebhook(t, admission.Options{}, c)
	w.expectMutation(review{object: `{"metadata":{},` + spec}, `{"metadata":{"annotations":{`+added+`}},`+spec)
	w.expectMutation(review{object: `{"metadata":{"annotations":{"x":""}},` + spec}, `{"metadata":{"annotations":{"x":"",`+added+`}},`+spec)
	if w.calls(mutated) != 2 || w.calls(succeeded) != 2 {
		t.Errorf("counted %d mutated and %d ok, want 2 of each", w.calls(mutated), w.calls(succeeded))
	}
}

func TestSecretDataIsBytesAndOnlyAChangedKeyIsPatched(t *testing.T) {
	c := capability.New("c")
	capability.When[*corev1.Secret](c).IsCreated().Mutate(func(_ context.Context, req *capability.Request[*corev1.Secret]) error {
		if data := req.Object.Data; string(data["binary"]) != "\xff\x00" || string(data["text"]) != "é" {
			return errors.New("the data is not plain bytes")
		}
		req.Object.Data["changed"] = []byte("new")
		return nil
	})
	const untouched = `"data":{"binary":"/wA=","text":"w6k=","empty":"","null":null,`
	response := newWebhook(t, admission.Options{},
		c).expectMutation(review{kind: "Secret", object: `{"metadata":{},` + untouched + `"changed":"b2xk"}}`},
		`{"metadata":{"annotations":{"m.postern.dev/c":"succeeded"}},`+untouched+`"changed":"bmV3"}}`)
	if count := strings.Count(string(response.Patch), `"/data`); count != 1 {
		t.Errorf("the patch is %s", response.Patch)
	}
}

func TestMutatorsEditInTurnAndOnlyThoseThatChangedSomethingSign(t *testing.T) {
	type b = capability.Binding[*corev1.Pod]
	w := newWebhook(t, admission.Options{},
		declare("first", func(b b) { b.IsCreated().Mutate(labelWith("a", nil)) }),
		declare("idle", func(b b) { b.IsCreated().Mutate(labelWith("a", nil)) }),
		declare("second", func(b b) { b.IsCreated().WithLabel("a", "set").Mutate(labelWith("b", nil)) }))
	w.expectMutation(review{object: barePod},
		`{"metadata":{"name":"web","labels":{"a":"set","b":"set"},
		"annotations":{"m.postern.dev/first":"succeeded","m.postern.dev/second":"succeeded"}}}`)
	w.expectMutation(review{operation: "UPDATE", object: barePod, old: barePod}, barePod) // none asked for updates
}

func TestAMutatorThatFailsHalfwayFollowsItsErrorMode(t *testing.T) {
	for _, mode := range []capability.ErrorMode{capability.Reject, capability.Audit, capability.Ignore} {
		broken, sound := capability.New("broken"), capability.New("sound")
		broken.OnError(mode)
		pods(broken).IsCreated().Mutate(labelWith("half", errors.New("boom")))
		pods(sound).IsCreated().Mutate(labelWith("whole", nil))
		w := newWebhook(t, admission.Options{}, broken, sound)
		if mode == capability.Reject {
			w.expectDenial(w.ask(t.Context(), policies.Mutate, review{object: barePod}), 500, "[broken] error: boom")
			continue
		}
		response := w.expectMutation(review{object: barePod},
			`{"metadata":{"name":"web","labels":{"whole":"set"},"annotations":{"m.postern.dev/sound":"succeeded"}}}`)
		if audited := len(response.AuditAnnotations) > 0; audited != (mode == capability.Audit) {
			t.Errorf("under %s the audit annotations are %v", mode, response.AuditAnnotations)
		}
	}
}

func TestAPanicIsAnErrorAndItsValueIsNotShown(t *testing.T) {
	c := capability.New("c")
	pods(c).IsCreated().Validate(func(context.Context, *podRequest) error { panic("hunter2") })
	w := newWebhook(t, admission.Options{}, c)
	w.expectDenial(w.validate(review{object: barePod}), 500, "[c] error: the callback panicked; the log has the stack")
	if log := w.log.String(); strings.Contains(log, "hunter2") || !strings.Contains(log, "admission_test.go") || w.calls(panicked) != 1 {
		t.Errorf("%d panics counted; log: %s", w.calls(panicked), log)
	}
}

func TestACallbackThatIgnoresItsDeadlineIsLeftBehind(t *testing.T) {
	c := capability.New("c")
	c.OnError(capability.Ignore)
	pods(c).IsCreated().Validate(func(context.Context, *podRequest) error {
		<-t.Context().Done()
		return nil
	})
	w := newWebhook(t, admission.Options{}, c)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if response := w.ask(ctx, policies.Validate, review{object: barePod}); !response.Allowed || w.calls(timedOut) != 1 {
		t.Errorf("result %v, with %d timeouts counted", response.Result, w.calls(timedOut))
	}
}

func TestAllDenialsAndWarningsComeBackTogether(t *testing.T) {
	first, second := capability.New("first"), capability.New("second")
	first.OnError(capability.Ignore)
	pods(first).IsCreated().Validate(func(_ context.Context, req *podRequest) error {
		req.Warn("mind %s", req.Namespace)
		return errors.Join(&capability.Denial{Message: "a", Field: "spec.a", Code: 409}, errors.New("boom"),
			fmt.Errorf("wrapped: %w", capability.Deny("b")))
	})
	pods(second).IsCreated().Validate(refuse)
	w := newWebhook(t, admission.Options{}, first, second)
	response := w.validate(review{object: barePod})
	w.expectDenial(response, 409, "[first] a (spec.a)\n[first] b\n[second] no web")
	if !slices.Equal(response.Warnings, []string{"[first] mind shop"}) || w.calls(denied) != 2 {
		t.Errorf("warnings %q, with %d denials counted", response.Warnings, w.calls(denied))
	}
}

func TestFilters(t *testing.T) {
	type b = capability.Binding[*corev1.Pod]
	const marked = `{"metadata":{"name":"web","labels":{"k":"v"},"annotations":{"k":"v"},"deletionTimestamp":"2030-01-01T00:00:00Z"}}`
	const unnamed = `{"metadata":{"generateName":"web-"}}`
	for name, tc := range map[string]struct {
		narrow    func(b) b
		hit, miss review
	}{
		"namespace": {func(b b) b { return b.IsCreated().InNamespace("a", "pr-*") }, review{namespace: "pr-1", object: barePod},
			review{object: barePod}},
		"own namespaces": {func(b b) b { return b.IsCreated() }, review{object: barePod}, review{namespace: "m-store", object: barePod}},
		"name":           {func(b b) b { return b.IsCreated().WithName("web") }, review{object: barePod}, review{object: unnamed}},
		"generateName":   {func(b b) b { return b.IsCreated().WithName("web-*") }, review{object: unnamed}, review{object: barePod}},
		"regex":          {func(b b) b { return b.IsCreated().WithNameRegex("^web-") }, review{object: unnamed}, review{object: barePod}},
		"annotation":     {func(b b) b { return b.IsCreated().WithAnnotation("k", "v") }, review{object: marked}, review{object: barePod}},
		"deletion timestamp": {func(b b) b { return b.IsUpdated().WithDeletionTimestamp() },
			review{operation: "UPDATE", object: marked, old: marked}, review{operation: "UPDATE", object: barePod, old: barePod}},
		"a label is removed": {func(b b) b { return b.IsUpdated().WithLabel("k", "*") },
			review{operation: "UPDATE", object: barePod, old: marked}, review{operation: "UPDATE", object: barePod, old: barePod}},
		"delete": {func(b b) b { return b.IsDeleted().WithLabel("k", "v") }, review{operation: "DELETE", old: marked},
			review{operation: "DELETE", old: barePod}},
		"delete of nothing": {func(b b) b { return b.IsDeleted() }, review{operation: "DELETE"}, review{object: barePod}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWebhook(t, admission.Options{}, declare("c", func(b b) { tc.narrow(b).Validate(refuse) }))
			if response := w.validate(tc.hit); response.Allowed || response.Result.Code != 400 {
				t.Errorf("the callback did not deny: %v", response.Result)
			}
			if !w.validate(tc.miss).Allowed || !strings.Contains(w.log.String(), `"binding skipped" policy=c because=`) {
				t.Errorf("the callback ran, or the log does not say why not: %s", w.log)
			}
		})
	}
}

func TestACapabilityStaysInItsNamespaces(t *testing.T) {
	c := capability.New("c")
	pods(c).IsCreated().Validate(refuse)
	c.LimitTo("shop")
	w := newWebhook(t, admission.Options{}, c)
	if w.validate(review{object: barePod}).Allowed || !w.validate(review{namespace: "other", object: barePod}).Allowed {
		t.Error("the limit was not kept")
	}
}

func TestOfflineADryRunSeesItsOwnWritesAndTheReadyHooksButNoOthers(t *testing.T) {
	hooks := 0
	c := capability.New("c")
	c.OnReady(func(ctx context.Context, env capability.Env) error {
		hooks++
		_, err := env.Store.Set(ctx, "seed", nil, capability.Forever)
		return err
	})
	pods(c).IsCreated().Validate(func(ctx context.Context, req *podRequest) error {
		if _, err := req.Store.Create(ctx, "own", nil, capability.Forever); err != nil {
			return err
		}
		items, err := req.Store.List(ctx, "")
		return errors.Join(err, capability.Deny("%v", items))
	})
	w := newWebhook(t, admission.Options{}, c)
	for range 2 {
		w.expectDenial(w.validate(review{object: barePod, dryRun: true}), 400, `[c] ["own" (0 bytes) "seed" (0 bytes)]`)
	}
	w.expectDenial(w.validate(review{object: barePod}), 500, "[c] error: read the store: no cluster is configured")
	if hooks != 1 {
		t.Errorf("the hook ran %d times", hooks)
	}
}

func TestHooksRunAroundEachRequest(t *testing.T) {
	var seen []string
	var options admission.Options
	AddHooks(&options, capability.Hooks{
		Before: func(_ context.Context, review capability.Review) error {
			if review.Namespace == "frozen" {
				return errors.New("frozen")
			}
			return nil
		},
		After: func(_ context.Context, review capability.Review, verdict capability.Verdict) {
			seen = append(seen, fmt.Sprint(review.Kind.Kind, verdict.Allowed, verdict.Denials))
		},
	})
	w := newWebhook(t, options, declare("c", func(b capability.Binding[*corev1.Pod]) { b.IsCreated().Validate(refuse) }))
	w.validate(review{object: barePod})
	w.validate(review{object: barePod, namespace: "frozen"})
	if want := []string{"Podfalse [[c] no web]", "Podfalse [[before] error: frozen]"}; !slices.Equal(seen, want) {
		t.Errorf("saw %q", seen)
	}
}

func TestACapabilityExportsItsOwnMetrics(t *testing.T) {
	c := capability.New("c")
	c.Exports(prometheus.NewCounter(prometheus.CounterOpts{Name: "own_total"}))
	if count, err := testutil.GatherAndCount(newWebhook(t, admission.Options{}, c).metrics, "own_total"); count != 1 {
		t.Errorf("found %d: %v", count, err)
	}
}
