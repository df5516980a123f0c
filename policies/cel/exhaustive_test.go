package cel

import (
	"fmt"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/cel/internal/reads"
)

// Random policies seldom meet the two objects that show one rule of the analysis to be wrong. So each way to
// make a value is also put in each way to test one, V, and run on every pair of some values that differ a little.
var (
	makers = []string{
		"$a", "$a.k", "$a[0]", "$a[$b]", "$a + $b", "$b ? $a : dyn(1)", "$a.?k.orValue($b)", "$a[?0].or($b.?k)", "optional.of($a).value()",
		"[$a]", "[?$a.?k]", "{'k': $a}", "$a in $b", "$a == $b", "has($a.k)", "$a.?k.hasValue()", "$a.first()",
		"$a.map(x, x)", "$a.filter(x, x.k == 1)", "$a.transformList(i, x, x.k)", "$a.transformMap(i, x, x)", "$a.sortBy(x, 1)",
	}
	testers = []string{
		"V == 1", "V != null", "V", "V < 1", "size(V) == 1", "V.k == 1", "V[0] == 1", "V[0].k == 1", "'k' in V", "1 in V",
		"V.all(x, x == 1)", "V.exists(i, x, x.k == 1)", "string(V) + 'k' != ''",
	}
	nearValues = []string{
		`null`, `true`, `false`, `0`, `1`, `0.5`, `1.5`, `""`, `"k"`, `"j"`, `"a text that costs more"`,
		`[]`, `[1]`, `[2]`, `[1, 1]`, `[{"k": 1}]`, `[{"k": 2}]`,
		`{}`, `{"k": 1}`, `{"k": 2}`, `{"k": null}`, `{"j": 1}`, `{"k": {"k": 1}}`, `{"k": {"k": 2}}`,
	}
	// fewerValues are for object.b, since the pairs are many.
	fewerValues = []string{`true`, `false`, `0`, `1`, `"k"`, `"j"`, `[1]`, `[2]`}
)

func TestObjectsWithOneKeyGiveOneValueAtOneCost(t *testing.T) {
	t.Parallel()
	var singles, pairs []*policies.Request
	for _, a := range nearValues {
		singles = append(singles, requestFor(t, `{"a": `+a+`}`))
		for _, b := range fewerValues {
			pairs = append(pairs, requestFor(t, `{"a": `+a+`, "b": `+b+`}`))
		}
	}

	c := newCompiler(t, WithParams, policies.Settings{NoShortcuts: true})
	for _, maker := range makers {
		value, requests := strings.ReplaceAll(maker, "$", "object."), singles
		if strings.Contains(maker, "$b") {
			requests = pairs
		}
		for _, tester := range testers {
			condition := c.Expression("", strings.ReplaceAll(tester, "V", "dyn("+value+")"))
			must.Succeed(t, c.Err())
			holdToKeys(t, condition, requests)
		}
	}
}

func holdToKeys(t *testing.T, condition *Expression, requests []*policies.Request) {
	read := readsOf(condition)
	if read == nil {
		t.Errorf("%s has no keys", condition.Text)
		return
	}
	type judged struct {
		object any
		result string
	}
	earlier := map[reads.Key]judged{}
	for _, request := range requests {
		e := NewEvaluation(t.Context(), request, nil)
		key, hasKey := read.Key((*inputs)(e))
		value, _ := e.Eval(condition) // it is nil after an error, whose text may differ
		this := judged{request.Member("object"), fmt.Sprint(value, " at a cost of ", e.spent)}
		if other, seen := earlier[key]; !hasKey || seen && other.result != this.result {
			t.Errorf("%s: %v has the key of %v, or none", condition.Text, this, other)
			return
		}
		earlier[key] = this
	}
}
