package document

import (
	"bytes"

	"go.yaml.in/yaml/v3"

	"postern.dev/postern/internal/fault"
)

// A value is held as the library's node and as a Go value, and its user will make a copy or two.
const (
	bytesPerValue = 500
	bytesPerByte  = 6
)

// MemoryFor estimates the bytes that a text's documents take while they are in use.
func MemoryFor(text []byte) int64 {
	return int64(guessValues(text))*bytesPerValue + int64(len(text))*bytesPerByte
}

// guessValues counts the marks that a key or a value can follow, without parsing. It is high for text that is full of
// them, and never below half of the truth.
func guessValues(text []byte) (values int) {
	for i, c := range text {
		switch c {
		case ':', '?':
			values += 2
		case ',', '[', '{':
			values++
		case '-':
			if i+1 == len(text) || text[i+1] <= ' ' || text[i+1] >= 0x80 { // YAML has line breaks beyond ASCII.
				values++
			}
		}
	}
	return values
}

// admit looks at a text before it is parsed, since the library builds a whole document before anything can be counted.
func (b *Budget) admit(file string, text []byte) error {
	if b.MaxValues > 0 {
		line := 1
		for doc := range bytes.SplitAfterSeq(text, []byte("\n---\n")) {
			if guessValues(doc) > 2*b.MaxValues {
				return fault.TooLarge.Errorf("%s:%d: the document has more than %d keys and values, which is more than a cluster stores in one object",
					file, line, b.MaxValues)
			}
			line += countLines(doc)
		}
	}
	if b.Reserve == nil {
		return nil
	}
	return b.Reserve(MemoryFor(text))
}

// spend counts a document that has been parsed.
func (b *Budget) spend(file string, doc *yaml.Node) error {
	if b.MaxValues == 0 {
		return nil
	}
	b.written += countNodes(doc)
	if b.written > b.MaxValues {
		return fault.TooLarge.Errorf("%s:%d: with this document, the files have more than %d keys and values", file, doc.Line, b.MaxValues)
	}
	return nil
}

func countNodes(node *yaml.Node) int {
	count := len(node.Content)
	for _, child := range node.Content {
		count += countNodes(child)
	}
	return count
}
