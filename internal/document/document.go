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
	return parseAll(&converter{Parser: p, file: file, asKubectl: true}, data)
}

// ParseYAML12 is Parse for files that kubectl never sees, such as a bundle's
// data: yes, no, on and off are strings.
func ParseYAML12(file string, data []byte) ([]Document, error) {
	return parseAll(&converter{file: file}, data)
}

func parseAll(c *converter, data []byte) ([]Document, error) {
	c.keepsAll = true
	docs := []Document{}
	if err := parse(c, data, func(doc Document) { docs = append(docs, doc) }); err != nil {
		return nil, err
	}
	return docs, nil
}

// parse hands on each document as soon as it has been read. Bad syntax anywhere in the file is reported before a bad value.
func parse(c *converter, data []byte, each func(Document)) error {
	if c.Budget == nil {
		c.Budget = new(Budget)
	}
	text, err := Text(c.file, data)
	if err != nil {
		return err
	}
	if err := c.Budget.admit(c.file, text); err != nil {
		return err
	}

	var count int
	var badValue error
	convert := func(doc *yaml.Node) error {
		count++
		if count > MaxDocuments {
			return tooManyDocuments(c.file, doc.Line)
		}
		if badValue != nil {
			return nil
		}
		var value any
		root := doc.Content[0]
		if value, badValue = c.value(root, 0); badValue == nil && value != nil {
			each(Document{File: c.file, Line: root.Line, Value: value, node: root, text: text})
		}
		return nil
	}
	for linesBefore, piece := range asYAML(text) {
		if line := commentLine(c.file, piece); line > 0 {
			return invalid(c.file, linesBefore+line, "invalid JSON: %w", ErrJSONComment)
		}
		if err := c.decode(linesBefore, piece, convert); err != nil {
			return err
		}
	}
	return badValue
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
