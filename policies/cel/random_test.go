package cel

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
)

var randomPolicies = flag.Uint64("policies", 300, "how many random policies to hold to plain evaluation")

// A generator makes expressions and objects from the same few names, so that the one often finds something in the other.
type generator struct {
	*rand.Rand
	// names are what an expression may start from, beside the inputs.
	names []string
	// loopsOverMaps is set once there is a loop that could meet a map with two keys. Only "l" is sure to be no such map.
	loopsOverMaps bool
}

// In these forms C is a condition, V a value, L a list, N a name, K a key and S a scalar. Where x or y is bound,
// each of c and v is a condition or a value that may read it.
var (
	conditionForms = []string{
		"has(V.K)", "has(N.K)", "V == S", "V != S", "V == V", "V == null", "null != V", "size(V) == 1", "V.size() > 1", "S in V", "V in L",
		"'K' in V", "V.?K.hasValue()", "V.startsWith('a')", "type(V) == string", "type(V) == map", "V < 1", "dyn(V) == true",
		"(C || C)", "(C && C)", "(C || true)", "!(C)", "(C ? C : C)",
		"L.all(x, c)", "L.exists(x, c)", "L.exists_one(x, c)", "L.all(y, x, c)", "L.exists(x, y, c)", "L.all(object, C)",
		"V in V", "size(V + V) == 2", "string(V) + 'a' != ''", "V.?K == optional.none()", "dyn(V.?K) == null", "sets.contains(L, L)",
		"cel.bind(x, N.l, size(x + L) > 9 || x.all(x, c))",
		"V.all(x, c)", "V.exists(y, x, c)", "V.exists(x, y, c)",
	}
	valueForms = []string{
		"N", "N.K", "N.K", "N.K.K", "V.K", "V['K']", "V[0]", "V[V]", "L[0]", "dyn(L)", "dyn(V + V)", "(C ? V : V)",
		"V.?K.orValue(V)", "V.?K.K.orValue(dyn(S))", "V[?'K'].or(V.?K).value()", "L[?1].orValue(V)", "optional.of(V).K.value()",
		"V.K.orValue(V)", "V.?K.optMap(x, v).orValue(V)", "optional.ofNonZeroValue(V).orValue(V)", "dyn({'K': V})", "cel.bind(x, V, v)",
		"L.first().orValue(V)", "dyn({?'K': V.?K})", "L.transformMap(y, x, v)[0]", "dyn('%s'.format([V]))", "dyn(size(L))",
	}
	listForms = []string{
		"N.l", "N.l", "N.l", "V.l", "N.?l.orValue([])", "(L + L)", "(C ? L : [])", "[V, V]", "[?V.?K]",
		"L.map(x, v)", "L.filter(x, c)", "L.map(x, c, v)", "L.transformList(y, x, v)", "L.reverse()", "cel.bind(x, [V], x + L)",
		"L.sortBy(x, size(v))", "[L, L].flatten()", "L.distinct()",
	}
	leaves      = map[string][]string{"C": {"has(N.K)", "N.K == S"}, "V": {"N", "N.K"}, "L": {"N.l"}}
	placeholder = regexp.MustCompile(`\b[CVLNKScv]\b`)
	mapLoop     = regexp.MustCompile(`^V\.(all|exists)`)
	keys        = []string{"a", "b", "l"}
)

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) variables() (texts []string) {
	for i := range g.IntN(4) {
		texts = append(texts, "dyn("+g.expand(pick(g, "V", "V", "L", "C"), 2)+")")
		g.names = append(g.names, fmt.Sprint("variables.v", i))
	}
	return texts
}

func (g *generator) expand(symbol string, depth int) string {
	var form string
	switch symbol {
	case "N":
		return pick(g, append([]string{"object", "object", "object", "params", "oldObject"}, g.names...)...)
	case "K":
		return pick(g, "a", "a", "a", "b", "b", "l")
	case "S":
		return pick(g, "1", "'a'", "''", "true")
	case "c", "v":
		outer := g.names
		defer func() { g.names = outer }()
		g.names = append(slices.Clone(outer), slices.Repeat([]string{"dyn(x)", "x"}, 4)...)
		return g.expand(map[string]string{"c": "C", "v": "V"}[symbol], depth)
	case "C":
		form = pick(g, conditionForms...)
	case "V":
		form = pick(g, valueForms...)
	case "L":
		form = pick(g, listForms...)
	}
	if depth == 0 {
		form = pick(g, leaves[symbol]...)
	}
	g.loopsOverMaps = g.loopsOverMaps || mapLoop.MatchString(form)
	return placeholder.ReplaceAllStringFunc(form, func(inner string) string { return g.expand(inner, g.IntN(max(depth, 1))) })
}

func (g *generator) object(depth int) map[string]any {
	object := map[string]any{}
	for _, key := range keys {
		if g.IntN(6) > 0 {
			object[key] = g.member(key, depth)
		}
	}
	return object
}

func (g *generator) member(key string, depth int) any {
	switch {
	case key == "l":
		list := []any{}
		for range g.IntN(3) * min(depth, 1) {
			list = append(list, g.member("", depth-1))
		}
		return list
	case depth > 0 && g.IntN(4) < depth:
		return g.object(depth - 1)
	}
	return pick[any](g, int64(0), int64(1), 0.5, 1.5, "", "a", "b", "a longer text", true, false, nil, map[string]any{})
}

// edited is a copy with one change, at any depth.
func (g *generator) edited(object map[string]any, depth int) map[string]any {
	object, key := maps.Clone(object), pick(g, keys...)
	if _, present := object[key]; present && g.IntN(10) == 0 {
		delete(object, key)
	} else {
		object[key] = g.editedMember(key, object[key], depth)
	}
	return object
}

func (g *generator) editedMember(key string, value any, depth int) any {
	goesDeeper := depth > 0 && g.IntN(3) > 0
	if object, isObject := value.(map[string]any); isObject && goesDeeper {
		return g.edited(object, depth-1)
	}
	if list, _ := value.([]any); len(list) > 0 && goesDeeper {
		list, i := slices.Clone(list), g.IntN(len(list))
		list[i] = g.editedMember("", list[i], depth-1)
		return list
	}
	return g.member(key, depth)
}
