// Package reads works out which parts of its input a Rego rule can read, so that the rest need not
// be converted and a result can be remembered by those parts alone.
//
// The answer errs on one side only. Whatever the analysis does not understand reads everything.
package reads

import (
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// A Shape describes the parts of a JSON value that are read. The mere presence of a shape
// means that the value's existence and type matter.
type Shape struct {
	scalar bool // if the value is a string or a number, which one matters
	whole  bool // all of the value matters
	shown  bool // all of the value may appear in a result, but cannot decide whether there is one
	rival  bool // it matters which other rivals the value equals
	pinned bool // where it is shown, it may not appear as it is written
	// holdsRival is set at and above a rival.
	holdsRival bool
	// blank is set where a string can only be copied into a result. See [Shape.Blanked].
	blank bool
	// stopsInSet is set only at the root.
	stopsInSet bool
	fields     []field
	each       *Shape // every key or index matters, and this much of what it holds
}

type field struct {
	name  string
	key   *ast.Term
	shape *Shape
}

// Whole is the shape that reads everything.
func Whole() *Shape { return &Shape{whole: true} }

// Reaches reports whether anything of an object's member is read.
func (s *Shape) Reaches(name string) bool {
	return s.needsAll() || s.named([]byte(name)) != nil
}

func (s *Shape) needsAll() bool { return s.whole || s.shown || s.rival }

// StopsInSet reports whether a rule may stop at the first fitting member of a set whose order depends on what
// is not read. Its value is the same in any order, but whether it first meets an error is not.
func (s *Shape) StopsInSet() bool { return s.stopsInSet }

// Shows reports whether some part is read only to be shown in a result.
func (s *Shape) Shows() bool {
	if s == nil || s.whole {
		return false
	}
	return s.shown || s.each.Shows() || slices.ContainsFunc(s.fields, func(f field) bool { return f.shape.Shows() })
}

// Add widens the shape to read what other reads too.
func (s *Shape) Add(other *Shape) {
	s.merge(other)
	s.settle()
}

func (s *Shape) merge(other *Shape) {
	s.scalar = s.scalar || other.scalar
	s.whole = s.whole || other.whole
	s.shown = s.shown || other.shown
	s.rival = s.rival || other.rival
	s.pinned = s.pinned || other.pinned
	for _, f := range other.fields {
		s.field(f.name).merge(f.shape)
	}
	if other.each != nil {
		s.every().merge(other.each)
	}
}

// settle folds what is read of every member into the named ones, so that one shape describes each member.
func (s *Shape) settle() {
	s.holdsRival = s.rival
	for _, f := range s.fields {
		if s.each != nil {
			f.shape.merge(s.each)
		}
		f.shape.settle()
		s.holdsRival = s.holdsRival || f.shape.holdsRival
	}
	if s.each != nil {
		s.each.settle()
		s.holdsRival = s.holdsRival || s.each.holdsRival
	}
}

func (s *Shape) field(name string) *Shape {
	for _, f := range s.fields {
		if f.name == name {
			return f.shape
		}
	}
	added := new(Shape)
	s.fields = append(s.fields, field{name, ast.StringTerm(name), added})
	return added
}

func (s *Shape) every() *Shape {
	if s.each == nil {
		s.each = new(Shape)
	}
	return s.each
}

// String writes the shape as `spec{containers{*{image! name?}}}`: ! marks a value that is read
// whole, ? one that is only shown, = one that is compared with a scalar, and ~ a rival.
func (s *Shape) String() string {
	var mark string
	switch {
	case s.whole:
		return "!"
	case s.shown:
		mark = "?"
	case s.scalar:
		mark = "="
	}
	if s.rival {
		mark += "~"
	}
	var members []string
	for _, f := range s.fields {
		members = append(members, f.name+f.shape.String())
	}
	if s.each != nil {
		members = append(members, "*"+s.each.String())
	}
	if len(members) == 0 {
		return mark
	}
	slices.Sort(members)
	return mark + "{" + strings.Join(members, " ") + "}"
}
