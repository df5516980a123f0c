package reads

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// AnalyzeObjects returns what rules read of each cluster object in data.inventory and data.kubernetes, whatever their input.
// The argument is that for the input, with the two in each other's places. It holds only if every object is present.
// Where that argument has a gap, objects are read whole: see [Shape.StopsInSet] and [Shape.SkipsTests].
func AnalyzeObjects(compiler *ast.Compiler, rules []ast.Ref) *Shape {
	shape := new(Shape)
	a := newAnalysis(compiler, opaque, clusterData(&flow{parts: []*Shape{shape}}))
	for _, rule := range rules {
		a.reference(newScope(), rule).report()
	}
	if a.lost || a.cutShort || a.stopsInSet && a.setsHoldInput || shape.namesIndex() {
		return Whole()
	}
	shape.settle()
	return shape
}

// clusterData is data, with an object wherever one can be. The bundles may put anything else around them.
func clusterData(object *flow) *flow {
	under := func(keys int) *flow {
		value := object
		for range keys {
			value = &flow{built: true, keys: opaque, items: value}
		}
		return value
	}
	with := func(fields map[ast.Value]*flow) *flow { return &flow{opaque: true, built: true, fields: fields} }
	return with(map[ast.Value]*flow{
		ast.String("inventory"):  with(map[ast.Value]*flow{ast.String("cluster"): under(3), ast.String("namespace"): under(4)}),
		ast.String("kubernetes"): under(2).join(under(3)).join(opaque),
	})
}

// namesIndex looks for a key such as "0". In data, unlike in the input, OPA lets that find an item of an array.
func (s *Shape) namesIndex() bool {
	return s != nil && (s.each.namesIndex() || slices.ContainsFunc(s.fields, func(f field) bool {
		_, err := strconv.Atoi(f.name)
		return err == nil || f.shape.namesIndex()
	}))
}

// Identity is a text that two shapes share only if [Shape.Term] gives the same for both.
func (s *Shape) Identity() string {
	switch {
	case s == nil:
		return ""
	case s.needsAll():
		return "!"
	}
	members := make([]string, len(s.fields))
	for i, f := range s.fields {
		members[i] = strconv.Quote(f.name) + f.shape.Identity()
	}
	slices.Sort(members)
	return fmt.Sprintf("{%s*%s}", strings.Join(members, ""), s.each.Identity())
}
