package rego

import (
	"crypto/rand"
	"strconv"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// A resultTemplate is what OPA answered for an input in which placeholders stood for the strings that are only
// copied into results. Without it, a denial that quotes the pod's name would be evaluated again for every replica.
type resultTemplate []ast.Value

// placeholderMark surrounds a placeholder's number. It never leaves the process, so no input can hold it.
var placeholderMark = rand.Text()

// placeholders gives one placeholder after another.
func placeholders() func() string {
	number := -1
	return func() string {
		number++
		return placeholderMark + strconv.Itoa(number) + placeholderMark
	}
}

// fill gives the values for an input that has those texts, each followed by a space, in place of the placeholders.
func (s resultTemplate) fill(texts string) []ast.Value {
	with, filled := filler(strings.Split(texts, " ")), make([]ast.Value, len(s))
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
	parts := strings.Split(text, placeholderMark)
	for i := 1; i < len(parts); i += 2 {
		number, _ := strconv.Atoi(parts[i]) // placeholders wrote it
		parts[i] = f[number]
	}
	return strings.Join(parts, "")
}

func (s resultTemplate) size() (bytes int) {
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
