package reads

import (
	"slices"
	"strconv"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// A Shape describes the parts of a JSON value that are read. The mere presence of a shape
// means that the value's existence and type matter.
type Shape struct {
	scalar      bool // if the value is a string or a number, which one matters
	whole       bool // all of the value matters
	shown       bool // all of the value may appear in a result, but cannot decide whether there is one
	equated     bool // it is compared with other parts of the input, so it matters which of them it equals
	proposed    bool // it is quoted in a message that may conflict with another, so all of it matters unless it is copied
	reformatted bool // where it is shown, it may not appear as it is written
	// tests are what is asked of the value if it is a string. Their answers matter.
	tests []textTest
	// holdsEquated is set at and above a value that is equated.
	holdsEquated bool
	// copied is set where a string can only be copied into a result. See [Converter].
	copied bool
	// These are set only at the root.
	stopsInSet, skipsTests bool

	fields []field
	each   *Shape // every key or index matters, and this much of what it holds
}

type field struct {
	name  string
	key   *ast.Term
	shape *Shape
}

// Whole is the shape that reads everything.
func Whole() *Shape { return &Shape{whole: true} }

// IsWhole reports whether all of the value is converted.
func (s *Shape) IsWhole() bool { return s.needsAll() }

// Reaches reports whether anything of an object's member is read.
func (s *Shape) Reaches(name string) bool {
	return s.needsAll() || s.named([]byte(name)) != nil
}

// Each gives what is read of every member, or nil if they are not gone through.
func (s *Shape) Each() *Shape { return s.each }

// Paths lists the members that are read by name. It goes no deeper than an object that is also iterated.
func (s *Shape) Paths() [][]string {
	var paths [][]string
	for _, f := range s.fields {
		paths = append(paths, []string{f.name})
		if s.each != nil {
			continue // its shape holds what is read of its siblings as well
		}
		for _, path := range f.shape.Paths() {
			paths = append(paths, append([]string{f.name}, path...))
		}
	}
	return paths
}

func (s *Shape) needsAll() bool { return s.whole || s.shown || s.equated || s.proposed }

// StopsInSet reports whether a rule may stop at the first fitting member of a set whose order depends on what
// is not read. Its value is the same in any order, but whether it first meets an error is not.
func (s *Shape) StopsInSet() bool { return s.stopsInSet }

// SkipsTests reports whether a body has a test of the input that it can never reach, and that is therefore not in the shape.
// OPA's index looks at such a test all the same. It then passes over the rule, and over an error in its earlier steps.
func (s *Shape) SkipsTests() bool { return s.skipsTests }

func (s *Shape) merge(other *Shape) {
	s.scalar = s.scalar || other.scalar
	s.whole = s.whole || other.whole
	s.shown = s.shown || other.shown
	s.equated = s.equated || other.equated
	s.proposed = s.proposed || other.proposed
	s.reformatted = s.reformatted || other.reformatted
	for _, test := range other.tests {
		s.addTest(test)
	}
	for _, f := range other.fields {
		s.field(f.name).merge(f.shape)
	}
	if other.each != nil {
		s.every().merge(other.each)
	}
}

// settle folds what is read of every member into the named ones, so that one shape describes each member.
func (s *Shape) settle() {
	s.holdsEquated = s.equated
	for _, f := range s.fields {
		if s.each != nil {
			f.shape.merge(s.each)
		}
		f.shape.settle()
		s.holdsEquated = s.holdsEquated || f.shape.holdsEquated
	}
	if s.each != nil {
		s.each.settle()
		s.holdsEquated = s.holdsEquated || s.each.holdsEquated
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
// whole, ? one that is only shown, = one that is compared with a scalar, #2 one that has two tests,
// ^ one that is proposed, and ~ one that is equated.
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
	if len(s.tests) > 0 && !s.scalar {
		mark += "#" + strconv.Itoa(len(s.tests))
	}
	if s.proposed {
		mark += "^"
	}
	if s.equated {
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
