package gatekeeper_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// A generator makes mutators and objects from so few names that they meet: in order, in conflict and in the wrong type.
type generator struct{ *rand.Rand }

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// randomMutators gives a few mutators, and requests, for each of several kinds.
func randomMutators(t *testing.T) (mutators []*unstructured.Unstructured, requests []request) {
	g := generator{rand.New(rand.NewPCG(1, 2))}
	for n := range 30 {
		kind := fmt.Sprint("Random", n)
		var texts []string
		for i := range 1 + g.IntN(3) {
			texts = append(texts, g.mutator(fmt.Sprintf("random-%d-%d", n, i), kind))
		}
		text := strings.Join(texts, "\n---\n")
		mutators = append(mutators, parse(t, kind, text)...)
		for range 8 {
			object := fmt.Sprintf(`{apiVersion: example.com/v1, kind: %s, metadata: {name: x}, spec: %s}`, kind, g.fields(2))
			requests = append(requests, request{Name: text + "\n" + object, Object: parse(t, kind, object)[0].Object})
		}
	}
	return mutators, requests
}

func (g generator) mutator(name, target string) string {
	steps := []string{"spec"}
	for range g.IntN(3) {
		items := []string{".list", pick(g, "[id: *]", "[id: a]", "[id: 1]")}
		steps = append(steps, pick(g, []string{".map"}, items, items)...)
	}
	kind := "Assign"
	var parameters string
	switch g.IntN(5) {
	case 0:
		steps, parameters = append(steps, ".list", "[id: a]"), "assign: {value: {id: a, text: whole}}"
	case 1:
		kind, steps = "AssignImage", append(steps, ".text")
		parameters = pick(g, "assignDomain: r.example.com", "assignPath: team/web", `assignTag: ":v2"`)
	case 2:
		kind, steps = "ModifySet", append(steps, pick(g, ".set", ".set", ".list"))
		parameters = "operation: " + pick(g, "merge", "prune") + ", values: {fromList: [a, 1, {b: c}]}"
	default:
		steps = append(steps, pick(g, ".text", ".text", ".map", ".set"))
		parameters = "assign: " + pick(g, "{value: new}", "{value: [b]}", "{value: {text: inner}}", "{fromMetadata: {field: name}}")
	}
	if g.IntN(2) == 0 {
		tested := strings.Join(steps[:2+g.IntN(len(steps)-1)], "")
		parameters += fmt.Sprintf(", pathTests: [{subPath: %q, condition: %s}]", tested, pick(g, "MustExist", "MustNotExist"))
	}
	return fmt.Sprintf(`{apiVersion: mutations.gatekeeper.sh/v1alpha1, kind: %s, metadata: {name: %s}, spec: {
  applyTo: [{groups: [example.com], versions: [v1], kinds: [%s]}], location: %q, parameters: {%s}}}`,
		kind, name, target, strings.Join(steps, ""), parameters)
}

// fields is a map with some of the fields that locations name, now and then of the wrong type.
func (g generator) fields(depth int, fields ...string) string {
	add := func(name, value string) {
		if g.IntN(15) == 0 {
			value = pick(g, "null", "3", "{}")
		}
		if g.IntN(3) > 0 {
			fields = append(fields, name+": "+value)
		}
	}
	add("text", pick(g, "web", `"web:v1"`, `"localhost:5000/a/web@sha256:00"`, "team/web"))
	add("set", pick(g, "[]", "[a]", "[z, 1, a, a]", "[{b: c}, '1']"))
	if depth > 0 {
		var items []string
		for range g.IntN(4) {
			items = append(items, g.fields(depth-1, pick(g, "id: a", "id: b", "id: 1", "id: '1'", "other: a")))
		}
		add("map", g.fields(depth-1))
		add("list", "["+strings.Join(items, ", ")+"]")
	}
	return "{" + strings.Join(fields, ", ") + "}"
}
