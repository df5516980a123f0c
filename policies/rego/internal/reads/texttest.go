package reads

import (
	"bytes"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
)

// Some strings of the input, such as an image, are only tested against constants: whether it starts with an allowed
// registry, or equals an exempt image. Then the answers matter and the string does not, so a new tag needs no new result.

// maxTests is how many answers fit a uint64. A string with more tests matters as it is.
const maxTests = 64

// A relation is what a test asks of a string and its constant.
type relation int

const (
	equals relation = iota
	startsWith
	endsWith
	contains
)

// A textTest asks about a string. For a value of any other type, the type alone decides the outcome.
type textTest struct {
	relation relation
	constant []byte
}

func (t textTest) passes(text []byte) bool {
	switch t.relation {
	case startsWith:
		return bytes.HasPrefix(text, t.constant)
	case endsWith:
		return bytes.HasSuffix(text, t.constant)
	case contains:
		return bytes.Contains(text, t.constant)
	}
	return bytes.Equal(text, t.constant)
}

// mayPassPlaceholder is false if the constant has a character that no placeholder has.
func (t textTest) mayPassPlaceholder() bool {
	return strings.Trim(string(t.constant), PlaceholderAlphabet) == ""
}

func (s *Shape) addTest(test textTest) {
	known := slices.ContainsFunc(s.tests, func(other textTest) bool {
		return other.relation == test.relation && bytes.Equal(other.constant, test.constant)
	})
	switch {
	case known:
	case len(s.tests) == maxTests:
		s.scalar = true
	default:
		s.tests = append(s.tests, test)
	}
}

// answers has a bit for each of the shape's tests that the text passes.
func (s *Shape) answers(text []byte) (bits uint64) {
	for i, test := range s.tests {
		if test.passes(text) {
			bits |= 1 << i
		}
	}
	return bits
}

// test records that the value is tested against one of the constants, whose flow has only literals.
func (f *flow) test(relation relation, constants *flow) {
	if f == nil {
		return
	}
	for _, constant := range constants.literals {
		text, isText := constant.(ast.String)
		if !isText {
			f.compare()
			continue
		}
		for _, part := range f.parts {
			part.addTest(textTest{relation, []byte(text)})
		}
	}
	for _, quoted := range f.quotes {
		quoted.use()
	}
}

// orMembers is for an operand that may be a string or a collection of strings.
func (f *flow) orMembers() *flow {
	_, members := f.entries()
	itself := &flow{parts: f.parts, literals: f.literals, opaque: f.opaque, quotes: f.quotes}
	return itself.join(members)
}

// trimmed asks OPA what a built-in makes of constants, so that trim_suffix("registry/*", "*") is a constant too.
func trimmed(name string, texts, cuts *flow) *flow {
	var results *flow
	collect := func(result *ast.Term) error {
		results = results.join(literal(result.Value))
		return nil
	}
	trim := topdown.GetBuiltin(name)
	for _, text := range texts.literals {
		for _, cut := range cuts.literals {
			err := trim(topdown.BuiltinContext{}, []*ast.Term{ast.NewTerm(text), ast.NewTerm(cut)}, collect)
			if err != nil {
				return opaque
			}
		}
	}
	return results
}
