package rego

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"weak"

	"github.com/google/go-cmp/cmp"
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/rego"
	"github.com/open-policy-agent/opa/v1/storage/inmem"

	"postern.dev/postern/internal/config/memory"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
)

// These tests hold the inventory's shortcuts to OPA's rego package, with every object whole in OPA's own store.

// Each form binds o to objects of the inventory, or to collections of them. $N is a name, and $C a constant.
var inventoryForms = []string{
	`o := data.inventory.namespace[_][_].Service[_]`, `o := data.inventory.namespace[$N].v1.Service[$N]`, `o := data.inventory[_][_][_][_]`,
	`o := data.inventory.cluster.v1.Node[input.request.name]`, `some o in data.inventory.namespace[$N].v1.Service`,
	`data.inventory.cluster.v1.Node[input.request.name]; o := input.request.object`, `o := data.inventory.namespace[_][_][_][$N].a`,
	`not data.inventory.cluster.v1.Node; o := input.request.object`, `not data.inventory.namespace[$N]; o := input.request.object`,
	`all := data.inventory.namespace; o := all[_][_][_][_]`, `o := object.get(data.inventory, ["cluster", "v1", "Node", $N], {})`,
	`o := {"a": [k | data.inventory.namespace[_][k]], "b": [k | data.inventory[k]], "s": count(data.inventory.namespace)}`,
	`o := {"a": [[i, j, k] | data.inventory.namespace[i][_][j][k].a], "b": [k | data.inventory.cluster[_][k]]}`,
	`o := {"a": {x | x := data.inventory.namespace[_][_][_][_].a}, "b": [x.b | some x in data.inventory.cluster.v1.Node]}`,
	`some o in {x | x := data.inventory.namespace[_][_].Service[_]}`, `o := data.inventory.cluster.v1.Node[_].a["0"]`,
	`o := data.inventory.cluster.v1.Node[_].a[$C]`, `o := data.inventory.namespace[$C]`, `o := data.inventory.namespace[""].v1.Node[_]`,
	`o := data.kubernetes.services[_][_]`, `o := data.kubernetes.services[$N]`, `o := data.kubernetes.nodes[$N]`,
	`o := data.kubernetes.ingresses[_][_]`, `o := data.kubernetes[_][$N]`, `root := "inventory"; o := data[root].cluster[_][_][_]`,
	`o := data.inventory.namespace[_].v1.Service[_] with data.inventory.namespace.a.v1.Service.c as input.request.object`,
	`data.inventory.cluster.v1.Node.a.s == $C; o := data.inventory.cluster.v1.Node.b`, `walk(data.inventory.cluster, [[_, _, _], o])`,
	`every x in data.inventory.cluster.v1.Node { x.a }; o := input.request.object`, `o := f(data.inventory.namespace[$N].v1)`,
	// OPA's index of rules looks at these before the rule is run.
	`data.kubernetes.nodes[input.request.name]; o := data.kubernetes.services[_][_]`,
	`data.kubernetes.services.a[input.request.name]; o := data.kubernetes.nodes.a`,
	`data.inventory.cluster.v1.Node.a.a[input.request.name]; o := data.inventory.cluster.v1.Node.a`,
	`data.inventory.cluster.v1.Node.a.a[_] == $C; o := input.request.object`, `$C in data.inventory.cluster.v1.Node.b.$F; o := {}`,
	`o := data.inventory.cluster.v1.Node.a; o.s == $C`, `data.inventory.cluster.v1.Node[_] == $C; o := {}`,
	`o := upper(input.request.object.a); none := []; none[_]; data.inventory.cluster.v1.Node.a.s == $C`,
	`o := data.inventory.cluster.v1.Node.a; upper(o.a); none := []; none[_]; o.s == $C`,
	// It makes these comprehensions once, for every value of the outer variable.
	`s := $C; o := {"a": [n.a | n := data.inventory.cluster.v1.Node[_]; n.s = s]}`,
	`o := data.inventory.cluster.v1.Node[k]; count({n | n := data.inventory.namespace[_].v1.Service[j].b; j = k}) > 1`,
}

const inventoryHeader = `# METADATA
# custom: {inventory: [v1/Service, v1/Node, extensions/v1beta1/Ingress or networking.k8s.io/v1/Ingress]}
package p
`

// randomInventoryPolicy has two rules, so that OPA's index has something to choose from.
func randomInventoryPolicy(v vocabulary) string {
	text := inventoryHeader + `f(x) := x[$C] if x.$F else := x` + "\n"
	for range 2 {
		source := pick(v.random, `x := o`, `x := $P`, `x := $S`, `some x in $P`, `x := f($P)`, `some x, _ in o`, `x := count(o)`)
		condition := pick(v.random, `true`, `x`, `not x.$F`, `x == $C`, `x != $P`, `x == input.request.object.$F`, `is_object(x)`, `x[0]`)
		text += fmt.Sprintf("deny contains %s if {\n%s\n%s\n%s\n}\n",
			pick(v.random, messageForms[:3]...), pick(v.random, inventoryForms...), source, condition)
	}
	for strings.Contains(text, "$N") {
		text = strings.Replace(text, "$N", pick(v.random, `"a"`, `"b"`, `input.request.name`), 1)
	}
	return placeholder.ReplaceAllStringFunc(text, v.fragment)
}

// A changingCluster keeps a snapshot by single changes, and beside it the plain objects.
type changingCluster struct {
	policies.Cluster
	snapshot *policies.Inventory
	objects  map[[4]string]map[string]any // by apiVersion, kind, namespace and name
}

func (c *changingCluster) Inventory(context.Context, []policies.Need) (*policies.Inventory, error) {
	return c.snapshot, nil
}

func (c *changingCluster) change(t *testing.T, v vocabulary) {
	key := pick(v.random, [4]string{"v1", "Service"}, [4]string{"v1", "Service"}, [4]string{"v1", "Node"}, [4]string{"v1", "Node"},
		[4]string{"extensions/v1beta1", "Ingress"}, [4]string{"networking.k8s.io/v1", "Ingress"})
	key[3] = pick(v.random, v.keys...)
	if key[1] != "Node" {
		key[2] = pick(v.random, v.keys...)
	}
	object := map[string]any{
		"apiVersion": key[0], "kind": key[1], "metadata": map[string]any{"namespace": key[2], "name": key[3]},
		"a": v.value(2), "b": v.value(2), "c": v.value(1), "s": v.value(0),
	}
	item := must.Get(policies.NewItem(object))(t)
	if v.random.IntN(3) == 0 {
		c.snapshot = c.snapshot.Without(item)
		delete(c.objects, key)
	} else {
		c.snapshot, c.objects[key] = c.snapshot.With(item), object
	}
}

// data arranges the objects as Gatekeeper and OPA's Kubernetes guide do.
func (c *changingCluster) data(p *Program) map[string]any {
	data := map[string]any{}
	put := func(value any, path ...string) {
		parent := data
		for _, key := range path[:len(path)-1] {
			if parent[key] == nil {
				parent[key] = map[string]any{}
			}
			parent = parent[key].(map[string]any)
		}
		parent[path[len(path)-1]] = value
	}
	put(map[string]any{}, inventoryRoot)
	for plural := range p.collections {
		put(map[string]any{}, kubernetesRoot, plural)
	}
	for _, key := range slices.SortedFunc(maps.Keys(c.objects), func(a, b [4]string) int { return slices.Compare(a[:], b[:]) }) {
		scope, name := []string{"cluster"}, key[3:]
		if key[2] != "" {
			scope, name = []string{"namespace", key[2]}, key[2:]
		}
		put(c.objects[key], slices.Concat([]string{inventoryRoot}, scope, key[:2], key[3:])...)
		for plural, need := range p.collections {
			if need[0].Kind == key[1] {
				put(c.objects[key], slices.Concat([]string{kubernetesRoot, plural}, name)...)
			}
		}
	}
	return data
}

func (c *changingCluster) byStockOPA(t *testing.T, p *Program, review map[string]any) (outcome, error) {
	results, err := rego.New(rego.Query(p.queries[0].ref.String()), rego.Compiler(p.compiler), rego.StrictBuiltinErrors(true),
		rego.Store(inmem.NewFromObject(c.data(p))), rego.Input(review),
		rego.GenerateJSON(func(term *ast.Term, _ *rego.EvalContext) (any, error) { return term.Value, nil }),
	).Eval(t.Context())
	if err != nil {
		return outcome{}, err
	}
	return p.decode([]ast.Value{results[0].Expressions[0].Value.(ast.Value)})
}

func (c *changingCluster) request(t *testing.T, review map[string]any) *policies.Request {
	request := must.Get(policies.ParseReview(must.Get(json.Marshal(review))(t)))(t)
	request.SetCluster(t.Context(), c)
	return request
}

// agreeOnRandomInventories has several policies share the objects' conversions, as they do in service.
func agreeOnRandomInventories(t *testing.T, settings policies.Settings, seeds uint64) {
	found := 0
	for seed := range seeds {
		v := vocabulary{rand.New(rand.NewPCG(seed, 2)), []string{"a", "b", "c"}, []any{"a", "b", json.Number("1"), true, false, nil}}
		programs := map[*Program]string{}
		for range 3 {
			text := randomInventoryPolicy(v)
			if set, err := compileWith(settings, map[string]string{"p.rego": text}); err == nil {
				programs[firstValidator(set)] = text
			}
		}

		cluster := &changingCluster{snapshot: new(policies.Inventory), objects: map[[4]string]map[string]any{}}
		for step := range 8 {
			for range step {
				cluster.change(t, v)
			}
			review := map[string]any{"request": map[string]any{
				"name": pick(v.random, v.keys...), "object": map[string]any{"a": v.value(1), "b": v.value(0), "c": v.value(0)},
			}}
			for p, text := range programs {
				got, gotErr := p.Run(t.Context(), cluster.request(t, review))
				want, wantErr := cluster.byStockOPA(t, p, review)
				if diff := cmp.Diff(want.findings, got.Findings); diff != "" || (gotErr == nil) != (wantErr == nil) {
					t.Fatalf("%s\nreads %s, and differs on %v\nwith %v\nerror: got %v, want %v\n%s",
						text, p.view.objects, review, cluster.objects, gotErr, wantErr, diff)
				}
				found += min(1, len(got.Findings))
			}
		}
	}
	if found < 3*int(seeds) {
		t.Errorf("the test has grown weak: %d reviews had findings", found)
	}
}

func TestTheInventoryAgreesWithOPAsStoreAsItChanges(t *testing.T) {
	t.Parallel()
	agreeOnRandomInventories(t, policies.Settings{}, 120)
	agreeOnRandomInventories(t, policies.Settings{NoShortcuts: true}, 15)
}

func TestTheInventoryAgreesWhenMemoryHasNoRoomForConversions(t *testing.T) {
	memory.Set(1)
	defer memory.Set(0)
	agreeOnRandomInventories(t, policies.Settings{}, 30)
}

func service(t *testing.T, n int) *policies.Item {
	metadata := map[string]any{"namespace": "shop", "name": fmt.Sprint("s", n)}
	return must.Get(policies.NewItem(map[string]any{"apiVersion": "v1", "kind": "Service", "metadata": metadata}))(t)
}

func TestAnErrorIsMetBeforeATestOfTheInventoryThatOnlyTheIndexReaches(t *testing.T) {
	t.Parallel()
	item := service(t, 1)
	cluster := &changingCluster{
		snapshot: new(policies.Inventory).With(item),
		objects:  map[[4]string]map[string]any{{"v1", "Service", "shop", "s1"}: must.Get(item.Decode())(t)},
	}
	review := map[string]any{"request": map[string]any{"object": map[string]any{}}}
	for _, test := range []string{`data.inventory.namespace.shop.v1.Service.s1.kind == "Service"`, `other.kind == "Service"`} {
		p := firstValidator(mustCompile(t, map[string]string{"p.rego": `package p
deny contains "never" if {
	other := data.inventory.namespace.shop.v1.Service.s1
	upper(other.metadata.name) == upper(input.request.object)
	none := []
	none[_]
	` + test + "\n}"}))
		_, got := p.Run(t.Context(), cluster.request(t, review))
		_, want := cluster.byStockOPA(t, p, review)
		if got == nil || want == nil {
			t.Errorf("before %s: got %v, and OPA gives %v", test, got, want)
		}
	}
}

func TestAReviewAfterAChangeCostsTheSameInAnInventoryOfAnySize(t *testing.T) {
	small, large := new(policies.Inventory), new(policies.Inventory)
	for n := range 3000 {
		large = large.With(service(t, n))
		if n == 10 {
			small = large
		}
	}
	for _, lookup := range []string{
		`data.inventory.namespace.shop.v1.Service[input.request.name]`,
		`data.inventory.namespace[_][_].Service[input.request.name].metadata.name == "s1"`,
		`data.kubernetes.services.shop[input.request.name]`,
		`data.kubernetes.services[_][input.request.name]`,
	} {
		p := firstValidator(mustCompile(t, map[string]string{"p.rego": "package kubernetes.admission\ndeny contains `taken` if " + lookup}))
		allocations := func(snapshot *policies.Inventory) float64 {
			return testing.AllocsPerRun(5, func() {
				cluster := &changingCluster{snapshot: snapshot.With(service(t, 1))}
				result, err := p.Run(t.Context(), cluster.request(t, map[string]any{"request": map[string]any{"name": "s1"}}))
				if err != nil || len(result.Findings) != 1 {
					t.Fatalf("%s: got %v, %v", lookup, result, err)
				}
			})
		}
		if few, many := allocations(small), allocations(large); many > 2*few {
			t.Errorf("%s: %v allocations with 3,000 objects, and %v with 11", lookup, many, few)
		}
	}
}

func TestAnObjectLetsGoOfWhatWasConvertedForPoliciesThatAreGone(t *testing.T) {
	t.Parallel()
	item := service(t, 1)
	// The program is gone once this returns.
	convertFor := func(field string) weak.Pointer[ast.Term] {
		p := firstValidator(mustCompile(t, map[string]string{
			"p.rego": "package p\ndeny contains `taken` if data.inventory.namespace[_].v1.Service[_].metadata." + field,
		}))
		reader := inventoryReader{view: &p.view, guard: newGuard(t.Context(), policies.Limits{})}
		return weak.Make(reader.built(place{level: fields, item: item}))
	}

	old := convertFor("name")
	runtime.GC()
	if old.Value() == nil {
		t.Fatal("the conversion was never kept")
	}
	for tries := 0; old.Value() != nil; tries++ { // a goroutine that is about to end may still hold the program
		if tries == 100 {
			t.Fatal("the conversion is still kept")
		}
		convertFor("namespace")
		runtime.GC()
	}
	runtime.KeepAlive(item)
}

func TestOnlyWhatAPolicyReadsOfAnObjectIsConverted(t *testing.T) {
	t.Parallel()
	p := firstValidator(mustCompile(t, map[string]string{"p.rego": `package p
deny contains other.metadata.name if {
	other := data.inventory.namespace[_][_].Ingress[_]
	other.spec.rules[_].host == input.request.object.spec.rules[_].host
}`}))
	if got, want := p.view.objects.String(), "{metadata{name?} spec{rules{*{host!}}}}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
