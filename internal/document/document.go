// Package document reads YAML and JSON, however they were saved, into
// unstructured values that remember their file and line. Start at [Parse], or
// at [Objects] for Kubernetes manifests.
//
// Scalars are typed as kubectl types them. A value is a map[string]any, []any,
// string, bool, nil, int64 or float64, or a json.Number when neither kind of
// number would keep its digits.
package document

import (
	"fmt"

	"go.yaml.in/yaml/v3"

	"postern.dev/postern/internal/fault"
)

// Limits on one file.
const (
	MaxBytes     = 32 << 20
	MaxDocuments = 20_000
	MaxDepth     = 200
	// MaxAliasValues and MaxAliasBytes bound what YAML aliases expand to, all
	// of them together: those of one file, or of all that share a Budget.
	MaxAliasValues = 100_000
	MaxAliasBytes  = 8 << 20
)

// A Document is one value of a file.
type Document struct {
	File  string
	Line  int
	Value any

	node *yaml.Node
	text []byte
}

// Parse reads every document of a YAML or JSON stream, skipping empty ones. An
// unquoted {{ name }} is read as text. The file is only named, never opened.
func Parse(file string, data []byte) ([]Document, error) {
	return Parser{}.Parse(file, data)
}

// A Parser is Parse and Objects with options.
type Parser struct {
	// Budget, if set, is shared with other files, so that many small ones
	// cannot expand to what one may not.
	Budget *Budget
	// LastKeyWins reads every repeated key as Helm does, instead of refusing it.
	LastKeyWins bool

	// manifests does the same, as kubectl does, unless two objects have run together.
	manifests bool
}

// A Budget counts what files have expanded to. The zero value limits only their aliases.
type Budget struct {
	// MaxValues, if set, bounds the keys and values that are written in the files.
	MaxValues int
	// Reserve, if set, is told about how much memory a file's documents will take, before they take it. It may refuse.
	Reserve func(bytes int64) error

	written int
	// values and bytes are what aliases have expanded to.
	values, bytes int
}

// Parse is the package's Parse, with the parser's options.
func (p Parser) Parse(file string, data []byte) ([]Document, error) {
	return parse(&converter{Parser: p, file: file, asKubectl: true}, data)
}

// ParseYAML12 is Parse for files that kubectl never sees, such as a bundle's
// data: yes, no, on and off are strings.
func ParseYAML12(file string, data []byte) ([]Document, error) {
	return parse(&converter{file: file}, data)
}

func parse(c *converter, data []byte) ([]Document, error) {
	if c.Budget == nil {
		c.Budget = new(Budget)
	}
	text, err := Text(c.file, data)
	if err != nil {
		return nil, err
	}
	if err := c.Budget.admit(c.file, text); err != nil {
		return nil, err
	}
	var roots []*yaml.Node
	for linesBefore, piece := range asYAML(text) {
		if line := commentLine(c.file, piece); line > 0 {
			return nil, invalid(c.file, linesBefore+line, "invalid JSON: %w", ErrJSONComment)
		}
		roots, err = decode(roots, c.file, linesBefore, piece, c.Budget)
		if err != nil {
			return nil, err
		}
	}

	docs := make([]Document, 0, len(roots))
	for _, root := range roots {
		value, err := c.value(root, 0)
		if err != nil {
			return nil, err
		}
		if value != nil {
			docs = append(docs, Document{File: c.file, Line: root.Line, Value: value, node: root, text: text})
		}
	}
	return docs, nil
}

// Position is "file:line".
func (d Document) Position() string {
	return fmt.Sprintf("%s:%d", d.File, d.Line)
}

// Errorf reports bad input at the start of the document.
func (d Document) Errorf(format string, args ...any) error {
	return invalid(d.File, d.Line, format, args...)
}

func invalid(file string, line int, format string, args ...any) error {
	return fault.Invalid.Errorf("%s:%d: %w", file, line, fmt.Errorf(format, args...))
}

func tooManyDocuments(file string, line int) error {
	return fault.TooLarge.Errorf("%s:%d: more than %d documents in one file", file, line, MaxDocuments)
}

func tooDeep(file string, line int) error {
	return fault.TooLarge.Errorf("%s:%d: nested more than %d levels deep", file, line, MaxDepth)
}
