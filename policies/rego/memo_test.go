package rego

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"postern.dev/postern/policies"
)

// judgePairs holds a policy to OPA on every pair of values, and gives how many results it then remembers.
func judgePairs(t *testing.T, rules string, values ...any) (remembered int) {
	t.Helper()
	source := "package p\nfirst := input.request.object.first\nsecond := input.request.object.second\n" + rules
	set, plain := mustCompile(t, map[string]string{"p.rego": source}), plainEvaluator{}
	for _, first := range values {
		for _, second := range values {
			plain.agree(t, set, map[string]any{"object": map[string]any{"first": first, "second": second}}, rules)
		}
	}
	return len(firstValidator(set).memo.entries)
}

func TestShortcutsAgreeOnEveryTestOfAString(t *testing.T) {
	t.Parallel()
	many := make([]string, 70)
	for i := range many {
		many[i] = fmt.Sprintf(`deny contains "%d" if first == "a%d"`, i, 69-i)
	}
	for _, rules := range []string{
		`deny contains first if startswith(first, "a")`,
		`deny contains first if not endswith(first, "b")`,
		`deny contains sprintf("%v %v", [first, second]) if { contains(first, "b"); second != "a" }`,
		`deny contains "found" if { some p in ["a*", "b"]; startswith(first, trim_suffix(p, "*")) }`,
		`deny contains "found" if startswith(first, ["a", "b"][count(second) - 1])`,
		`deny contains "found" if startswith(sprintf("%v%v", [first, second]), "ab")`,
		`deny contains "found" if strings.any_prefix_match(first, {"ab", "b"})`,
		`deny contains "found" if strings.any_suffix_match([first, second], "b")`,
		`deny contains "found" if strings.any_prefix_match(first, ["b", second])`,
		`deny contains "found" if first in ["ab", 1]`,
		`deny contains "found" if first in ["ab", second]`,
		`deny contains "found" if "ab" in first`,
		`deny contains "found" if first == second`,
		`deny contains "found" if { some other in [second, "a"]; first = other }`,
		`deny contains "found" if first[_] != second`,
		"only := sprintf(`%v`, [name]) if some name in [first, second]\ndeny contains only",
		"only := sprintf(`%v`, [name]) if some name in [first, second]\ndeny contains `found` if not only",
		"only := sprintf(`a%v`, [first])\nonly := `ab` if second\ndeny contains `found` if not only",
		"named[k] := sprintf(`%v`, [n]) if { k := `k`; some n in [first, second] }\ndeny contains `two` if count([m | m := named[_]]) > 1",
		"named[k] := sprintf(`%v`, [n]) if { k := `k`; some n in [first, second] }\ndeny := [m | m := named.k]",
		"deny contains m if some m in {`k`: sprintf(`%v`, [n]) | some n in [first, second]}",
		"f(_) := sprintf(`%v`, [first])\nf(_) := sprintf(`%v`, [second])\ndeny := [m | m := f(1)]",
		strings.Join(many, "\n"),
	} {
		judgePairs(t, rules, "", "a", "b", "ab", "ba", "abc", "a0", "a1", "a b", json.Number("1"), json.Number("1.0"), json.Number("2"),
			[]any{"ab"}, []any{"ba"}, []any{"ab", nil}, map[string]any{"a": "ab"})
	}
}

func TestShortcutsAgreeWhereManyPartsAreCompared(t *testing.T) {
	t.Parallel()
	names := func(last string) (list []any) {
		for i := range 40 {
			list = append(list, fmt.Sprint(i))
		}
		return append(list, last)
	}
	judgePairs(t, `deny contains "found" if first[_] == second`, names("a"), names("b"), "a", "b")
}

func TestInputsThatNoStepTellsApartShareAResult(t *testing.T) {
	t.Parallel()
	for rules, want := range map[string]int{
		`deny contains "found" if startswith(first, "example.com/")`:      2,
		`deny contains first if not startswith(first, "example.com/")`:    2,
		`deny contains "found" if first == second`:                        2,
		"m := sprintf(`%v`, [first])\nm := `x` if false\ndeny contains m": 1,
	} {
		if got := judgePairs(t, rules, "example.com/a:1", "example.com/a:2", "example.org/a:1", "example.org/a:2"); got != want {
			t.Errorf("%s: %d results are remembered, want %d", rules, got, want)
		}
	}
}

func TestAMemoKeepsToItsShareAndLeavesOthersTheirs(t *testing.T) {
	t.Parallel()
	result := outcome{findings: []policies.Finding{{Message: strings.Repeat("x", 1000)}}}
	for programs, share := range map[int]int{2: 256 << 10, 1024: 32 << 10} {
		var budget memoBudget
		quiet, flooded := budget.newMemo(), budget.newMemo()
		for range programs - 2 {
			budget.newMemo()
		}
		quiet.put(digest{}, result)
		for i := range 2000 {
			flooded.put(digest{byte(i), byte(i >> 8)}, result)
		}

		if kept := len(flooded.entries) * (entryBytes + result.size()); kept != flooded.bytes || kept > share || kept < share*9/10 {
			t.Errorf("one of %d programs keeps %d bytes and counts %d, want nearly %d", programs, kept, flooded.bytes, share)
		}
		if quiet.get(digest{}) == nil {
			t.Errorf("one of %d programs lost its result to another", programs)
		}
	}
}

func TestProgramsMayJudgeManyReviewsAtOnce(t *testing.T) {
	t.Parallel()
	set := mustCompile(t, map[string]string{
		"a.rego": "package a\ndeny contains sprintf(`%v: %v`, [c.name, c.labels]) if some c in input.request.object.list",
		"b.rego": "package b\ndeny contains {`msg`: json.marshal(c.labels), `field`: c.name} if some c in input.request.object.list",
	})
	for worker := range 4 {
		t.Run(fmt.Sprint(worker), func(t *testing.T) {
			t.Parallel()
			plain := plainEvaluator{}
			for i := range 20 {
				member := map[string]any{"name": fmt.Sprint(worker, "-", i), "labels": map[string]any{"z": "1", "a": fmt.Sprint(i % 3)}}
				if plain.agree(t, set, map[string]any{"object": map[string]any{"list": []any{member}}}, "") != 2 {
					t.Error("the object was allowed")
				}
			}
		})
	}
}
