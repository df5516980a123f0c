package admission

import (
	"encoding/json"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/policies"
)

func TestAMissingParentIsCreatedAndKeysAreEscaped(t *testing.T) {
	e := newEvaluator(t, Options{},
		policy("p", "", `patch contains {"op": "add", "path": ["metadata", "annotations", "example.com/a~b"], "value": "x"}`))
	expect(t, "no annotations", verdict(t, e, policies.Mutate, create(t, pod(t, "name: a", ""))),
		`allowed; [{"op":"add","path":"/metadata/annotations","value":{"example.com/a~b":"x"}}]`)
	expect(t, "a sibling", verdict(t, e, policies.Mutate, create(t, pod(t, "annotations: {b: c}", ""))),
		`allowed; [{"op":"add","path":"/metadata/annotations/example.com~1a~0b","value":"x"}]`)
}

func TestLargeNumbersKeepTheirDigits(t *testing.T) {
	e := newEvaluator(t, Options{}, policy("p", "", `
		patch contains {"op": "add", "path": "/spec/copy", "value": o.spec.big}
		patch contains {"op": "add", "path": "/spec/next", "value": o.spec.big + 1}
		deny contains sprintf("%v", [o.spec.big])`))
	body := create(t, pod(t, "", "big: 8611686018427387904, next: 8611686018427387904"))
	expect(t, "mutate", verdict(t, e, policies.Mutate, body),
		`allowed; [{"op":"add","path":"/spec/copy","value":8611686018427387904},`+
			`{"op":"replace","path":"/spec/next","value":8611686018427387905}]`)
	expect(t, "validate", verdict(t, e, policies.Validate, body), "403 [p] 8611686018427387904")
}

func TestASecretsUntouchedKeysGetNoPatch(t *testing.T) {
	e := newEvaluator(t, Options{},
		policy("p", "", `patch contains {"op": "add", "path": "/data/text", "value": base64.encode(upper(base64.decode(o.data.text)))}`))
	secret := object(t, `{apiVersion: v1, kind: Secret, data: {binary: "AP/+", text: "w6k=", empty: "", none: null}}`)
	expect(t, "patch", verdict(t, e, policies.Mutate, create(t, secret)), `allowed; [{"op":"replace","path":"/data/text","value":"w4k="}]`)
}

func TestADeleteIsNeverPatched(t *testing.T) {
	replace := inGo("go", policies.Mutate, "", func(*policies.Request) (policies.Result, error) {
		return policies.Result{Object: fields{"kind": "Pod"}}, nil
	})
	e := newEvaluator(t, Options{Capabilities: []*policies.Policy{replace}}, policy("p", "", labelling("a")))
	expect(t, "with an old object", verdict(t, e, policies.Mutate, reviewOf(t, match.Delete, nil, pod(t, "name: a", ""))), "allowed")
	expect(t, "with none", verdict(t, e, policies.Mutate, reviewOf(t, match.Delete, nil, nil)), "allowed")
}

func TestMutatorsEditInTurnAndASecondPassChangesNothing(t *testing.T) {
	count := inGo("go", policies.Mutate, "", func(r *policies.Request) (policies.Result, error) {
		object := r.Copy("object")
		labels, _ := object["metadata"].(fields)["labels"].(fields)
		object["spec"].(fields)["labels"] = len(labels)
		return policies.Result{Object: object}, nil
	})
	e := newEvaluator(t, Options{Capabilities: []*policies.Policy{count}}, policy("a", "", labelling("a")),
		policy("b", "", labelling("b")+" if o.metadata.labels.a"))
	first := pod(t, "", "")
	second := applied(t, first, answer(t, e, policies.Mutate, create(t, first)).Patch)
	expect(t, "mutated", string(encode(t, second)),
		`{"apiVersion":"v1","kind":"Pod","metadata":{"labels":{"a":"x","b":"x"}},"spec":{"labels":2}}`)
	expect(t, "again", verdict(t, e, policies.Mutate, create(t, second)), "allowed")
}

func TestAMutatorThatFailsHalfwayIsRolledBack(t *testing.T) {
	const halfway = `patch := [{"op": "add", "path": "/spec/half", "value": 1}, {"op": "add", "path": "/kind/x", "value": 1}]`
	const failure = `[a] error: patch: add /kind/x: the parent of "x" is neither an object nor a list`
	const others = `[{"op":"add","path":"/metadata/labels","value":{"b":"x"}}]`
	editsThenFails := inGo("go", policies.Mutate, policies.IgnoreError, func(r *policies.Request) (policies.Result, error) {
		object := r.Copy("object")
		object["half"] = true
		return policies.Result{Object: object}, errors.New("no")
	})
	for onError, want := range map[string]string{
		"ignore": "allowed; " + others, "audit": "allowed; audit " + failure + "; " + others, "reject": "500 " + failure,
	} {
		e := newEvaluator(t, Options{Capabilities: []*policies.Policy{editsThenFails}}, policy("a", "onError: "+onError, halfway),
			policy("b", "", labelling("b")))
		expect(t, onError, verdict(t, e, policies.Mutate, create(t, pod(t, "", ""))), want)
	}
}

func TestAMutatorCannotChangeTheKind(t *testing.T) {
	e := newEvaluator(t, Options{}, policy("p", "", `patch contains {"op": "add", "path": "/kind", "value": "Job"}`))
	expect(t, "verdict", verdict(t, e, policies.Mutate, create(t, pod(t, "", ""))),
		"500 [p] error: a mutator cannot change apiVersion or kind")
}

func TestAPodsUpdateIsMutatedOnlyOnRequest(t *testing.T) {
	job := object(t, "{apiVersion: batch/v1, kind: CronJob}")
	for settings, want := range map[string]bool{"": false, "match: {}": false, "match: {operations: [CREATE, UPDATE]}": true} {
		e := newEvaluator(t, Options{}, policy("p", settings, labelling("a")))
		expect(t, settings, answer(t, e, policies.Mutate, reviewOf(t, match.Update, pod(t, "", ""), pod(t, "", ""))).Patch != nil, want)
		expect(t, settings+", on another kind", answer(t, e, policies.Mutate, reviewOf(t, match.Update, job, job)).Patch != nil, true)
	}
}

var (
	awkwardKeys    = []string{"a", "b", "", "a/b", "~", "~1", "0", "-", "é\x00\"", "<&>"}
	awkwardScalars = []any{
		nil, true, false, "", "x", "\u2028\\", json.Number("0"), json.Number("1.50"),
		json.Number("8611686018427387904"), json.Number("8611686018427387905"),
	}
)

func randomValue(random *rand.Rand, depth int) any {
	switch kind := random.IntN(3); {
	case depth == 0 || kind == 0:
		return awkwardScalars[random.IntN(len(awkwardScalars))]
	case kind == 1:
		items := make([]any, random.IntN(5))
		for i := range items {
			items[i] = randomValue(random, depth-1)
		}
		return items
	}
	object := fields{}
	for range random.IntN(5) {
		object[awkwardKeys[random.IntN(len(awkwardKeys))]] = randomValue(random, depth-1)
	}
	return object
}

func randomEdit(random *rand.Rand, value any) any {
	object, _ := value.(fields)
	items, _ := value.([]any)
	switch how := random.IntN(5); {
	case len(object) > 0 && how > 0:
		key := slices.Sorted(maps.Keys(object))[random.IntN(len(object))]
		if object[key] = randomEdit(random, object[key]); how == 1 {
			delete(object, key)
			object[awkwardKeys[random.IntN(len(awkwardKeys))]] = randomValue(random, 1)
		}
		return object
	case len(items) > 0 && how > 0:
		i := random.IntN(len(items))
		switch how {
		case 1:
			return slices.Delete(items, i, min(len(items), i+2))
		case 2:
			return slices.Insert(items, i, randomValue(random, 1), randomValue(random, 1))
		}
		items[i] = randomEdit(random, items[i])
		return items
	}
	return randomValue(random, 2)
}

func TestEveryPatchGivesExactlyTheMutatedObject(t *testing.T) {
	var random *rand.Rand
	var mutated fields
	edit := func(r *policies.Request) (policies.Result, error) {
		mutated = r.Copy("object")
		for range random.IntN(4) {
			mutated["spec"] = randomEdit(random, mutated["spec"])
		}
		return policies.Result{Object: mutated}, nil
	}
	e := newEvaluator(t, Options{
		Capabilities: []*policies.Policy{inGo("first", policies.Mutate, "", edit), inGo("last", policies.Mutate, "", edit)},
	},
		policy("p", "onError: ignore", `patch := o.wanted`))

	deep := 0
	for seed := range uint64(1500) {
		random = rand.New(rand.NewPCG(seed, 0))
		wanted := fields{
			"op":    []string{"add", "replace", "remove"}[seed%3],
			"path":  []any{"spec", "a", []any{0, "-", "a/b"}[random.IntN(3)]},
			"value": randomValue(random, 1),
		}
		original := fields{
			"apiVersion": "v1",
			"kind":       "Thing",
			"wanted":     []any{wanted},
			"spec":       fields{"a": randomValue(random, 3), "b": randomValue(random, 3)},
		}
		patch := answer(t, e, policies.Mutate, create(t, original)).Patch
		if diff := cmp.Diff(decode(t, encode(t, mutated)), applied(t, original, patch)); diff != "" {
			t.Fatalf("seed %d: %s on %s: %s", seed, patch, encode(t, original), diff)
		}
		if strings.Contains(string(patch), `"/spec/a/`) {
			deep++
		}
	}
	if deep < 200 {
		t.Errorf("the test has grown weak: only %d patches went deep", deep)
	}
}
