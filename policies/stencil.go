package policies

import (
	"crypto/rand"
	"strconv"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// A stencil is what OPA answered for an input whose blanks had been replaced by stand-ins. A denial
// that quotes the pod's name would otherwise have to be evaluated again for every replica.
type stencil []ast.Value

// standInMark surrounds a blank's number. It never leaves the process, so no input can hold it.
var standInMark = rand.Text()

// standIns gives the stand-in of one blank after another.
func standIns() func() string {
	number := -1
	return func() string {
		number++
		return standInMark + strconv.Itoa(number) + standInMark
	}
}

// fill gives the values for an input with those blanks, each of which ends in a space.
func (s stencil) fill(blanks string) []ast.Value {
	with, filled := filler(strings.Split(blanks, " ")), make([]ast.Value, len(s))
	for i, value := range s {
		filled[i] = with.value(value)
	}
	return filled
}

type filler []string

// value builds sets anew, which merges the members that have become equal and puts them in OPA's order.
func (f filler) value(value ast.Value) ast.Value {
	switch value := value.(type) {
	case ast.String:
		return ast.String(f.text(string(value)))
	case *ast.Array:
		items := make([]*ast.Term, value.Len())
		for i := range items {
			items[i] = f.term(value.Elem(i))
		}
		return ast.NewArray(items...)
	case ast.Set:
		members := ast.NewSet()
		value.Foreach(func(member *ast.Term) { members.Add(f.term(member)) })
		return members
	case ast.Object:
		members := ast.NewObjectWithCapacity(value.Len())
		value.Foreach(func(key, member *ast.Term) { members.Insert(key, f.term(member)) })
		return members
	}
	return value
}

func (f filler) term(term *ast.Term) *ast.Term { return ast.NewTerm(f.value(term.Value)) }

func (f filler) text(text string) string {
	parts := strings.Split(text, standInMark)
	for i := 1; i < len(parts); i += 2 {
		number, _ := strconv.Atoi(parts[i]) // standIns wrote it
		parts[i] = f[number]
	}
	return strings.Join(parts, "")
}

func (s stencil) size() (bytes int) {
	for _, value := range s {
		if value == nil {
			continue
		}
		ast.WalkTerms(ast.NewTerm(value), func(term *ast.Term) bool {
			text, _ := term.Value.(ast.String)
			bytes += 2*overhead + len(text)
			return false
		})
	}
	return bytes
}
