package document

import (
	"bytes"
	"runtime"
	"slices"

	"go.yaml.in/yaml/v3"
	"golang.org/x/sync/errgroup"
)

// minPartBytes is the least text that is worth a core of its own.
const minPartBytes = 32 << 10

// decode reads in parts if that takes no more memory. A budget of values must stop the reading as soon as it is spent.
func (c *converter) decode(linesBefore int, text []byte, each func(*yaml.Node) error) error {
	var docs []*yaml.Node
	if c.keepsAll && c.Budget.MaxValues == 0 {
		docs = decodeInParts(c.file, linesBefore, text, runtime.GOMAXPROCS(0))
	}
	if docs == nil {
		return decode(c.file, linesBefore, text, c.Budget, each)
	}
	for _, doc := range docs {
		if err := each(doc); err != nil {
			return err
		}
	}
	return nil
}

// decodeInParts parses a long stream of documents on several cores. A line of "---" ends a document wherever it stands, so the
// parts give what the whole would. It gives nil for a short text, and for one with a fault or an alias that reaches into
// another part: the caller then reads the whole, which also words any error.
func decodeInParts(file string, linesBefore int, text []byte, cores int) []*yaml.Node {
	parts := splitStream(text, max(len(text)/cores, minPartBytes))
	if len(parts) < 2 || !countsLinesAsYAML(text) || bytes.Count(text, []byte("\n---")) >= MaxDocuments {
		return nil
	}

	docs := make([][]*yaml.Node, len(parts))
	var group errgroup.Group
	for i, part := range parts {
		offset := linesBefore
		linesBefore += countLines(part)
		group.Go(func() error {
			return decode(file, offset, part, new(Budget), func(doc *yaml.Node) error {
				docs[i] = append(docs[i], doc)
				return nil
			})
		})
	}
	if group.Wait() != nil {
		return nil
	}
	return slices.Concat(docs...)
}

// splitStream cuts a text before lines of "---", into parts that have at least size bytes, but for the last.
func splitStream(text []byte, size int) (parts [][]byte) {
	for len(text) > size {
		marker := bytes.Index(text[size:], []byte("\n---\n"))
		if marker < 0 {
			break
		}
		end := size + marker + 1
		parts, text = append(parts, text[:end]), text[end:]
	}
	return append(parts, text)
}

// countsLinesAsYAML is false of a text that has one of YAML's line breaks beyond ASCII.
func countsLinesAsYAML(text []byte) bool {
	return !slices.ContainsFunc([]string{"\u0085", "\u2028", "\u2029"}, func(mark string) bool { return bytes.Contains(text, []byte(mark)) })
}
