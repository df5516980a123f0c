package rego

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strconv"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"postern.dev/postern/policies"
)

// A resultTemplate is what OPA answered for an input in which placeholders stood for the strings that are only
// copied into results. Without it, a denial that quotes the pod's name would be evaluated again for every replica.
// The memo shares it between requests, so it is never edited.
type resultTemplate interface {
	// fill gives the outcome for an input that has those texts in place of the placeholders.
	fill(texts filler) (outcome, error)
	size() (bytes int)
}

var nothingFound resultTemplate = outcome{}

// placeholderMark surrounds a placeholder's number. It never leaves the process, so no input can hold it.
// It is base32, so a placeholder keeps to reads.PlaceholderAlphabet.
var placeholderMark = rand.Text()

// placeholders gives one placeholder after another.
func placeholders() func() string {
	number := -1
	return func() string {
		number++
		return placeholderMark + strconv.Itoa(number) + placeholderMark
	}
}

// newResultTemplate gives the form that is cheapest to fill.
func (p *Program) newResultTemplate(values []ast.Value) (resultTemplate, error) {
	if !slices.ContainsFunc(values, holdsPlaceholder) {
		return p.decode(values)
	}
	if p.conftest || p.mutates() || !differInMessagesAlone(values) {
		return valueTemplate{p, values}, nil
	}
	result, err := p.decode(values)
	return messageTemplate(result.findings), err
}

// An outcome is the template that has no placeholders.
func (o outcome) fill(filler) (outcome, error) { return o, nil }

// A messageTemplate is the findings of one set, whose members differ in their messages alone.
// OPA therefore orders them by message, and merges those whose messages are equal.
type messageTemplate []policies.Finding

func (t messageTemplate) fill(texts filler) (outcome, error) {
	findings := slices.Clone(t)
	for i := range findings {
		findings[i].Message = texts.text(findings[i].Message)
	}
	slices.SortFunc(findings, func(a, b policies.Finding) int { return cmp.Compare(a.Message, b.Message) })
	return outcome{findings: slices.Compact(findings)}, nil
}

func (t messageTemplate) size() int { return outcome{findings: t}.size() }

// differInMessagesAlone reports whether the values can be a [messageTemplate].
func differInMessagesAlone(values []ast.Value) bool {
	values = slices.DeleteFunc(slices.Clone(values), isEmpty)
	set, isSet := values[0].(ast.Set)
	if !isSet || len(values) > 1 {
		return false
	}
	first := besideMessage(set.Slice()[0])
	return !holdsPlaceholder(first) && !set.Until(func(member *ast.Term) bool { return first.Compare(besideMessage(member)) != 0 })
}

var onlyMessage = ast.NewObject(ast.Item(ast.InternedTerm("msg"), ast.InternedNullTerm))

// besideMessage gives all of a set's member but its message.
func besideMessage(term *ast.Term) ast.Value {
	switch value := term.Value.(type) {
	case ast.String:
		return ast.String("")
	case ast.Object:
		if _, hasMessage := member(value, "msg").(ast.String); hasMessage {
			return value.Diff(onlyMessage)
		}
	}
	return ast.NewArray(term) // which equals neither of those
}

// A valueTemplate is the values of any rules. They are decoded after they are filled.
type valueTemplate struct {
	program *Program
	values  []ast.Value
}

func (t valueTemplate) fill(texts filler) (outcome, error) {
	filled := make([]ast.Value, len(t.values))
	for i, value := range t.values {
		filled[i] = texts.value(value)
	}
	return t.program.decode(filled)
}

func (t valueTemplate) size() (bytes int) {
	for _, value := range t.values {
		eachText(value, func(text string) { bytes += 2*overhead + len(text) })
	}
	return bytes
}

func holdsPlaceholder(value ast.Value) (found bool) {
	eachText(value, func(text string) { found = found || strings.Contains(text, placeholderMark) })
	return found
}

// eachText visits every term in a value, with an empty text for one that is no string.
func eachText(value ast.Value, visit func(text string)) {
	if value == nil {
		return
	}
	ast.WalkTerms(ast.NewTerm(value), func(term *ast.Term) bool {
		text, _ := term.Value.(ast.String)
		visit(string(text))
		return false
	})
}

// A filler has the text for each placeholder, by its number.
type filler [][]byte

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
	var room [256]byte
	filled := room[:0]
	for {
		before, rest, found := strings.Cut(text, placeholderMark)
		filled = append(filled, before...)
		if !found {
			return string(filled)
		}
		digits, after, _ := strings.Cut(rest, placeholderMark)
		number, _ := strconv.Atoi(digits) // placeholders wrote it
		filled = append(filled, f[number]...)
		text = after
	}
}
