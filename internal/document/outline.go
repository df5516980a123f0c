package document

import (
	"strconv"
	"unique"

	"go.yaml.in/yaml/v3"
)

// FieldLines is [Document.LineOfField] for a caller that keeps it long. Unless the document has aliases or merges,
// it holds only the keys and their lines, which is a twentieth of what the library's nodes take.
func (d Document) FieldLines() func(field string) int {
	var room [128]outlineEntry
	found, plain := outline(room[:0]).add(d.node)
	if !plain {
		return d.LineOfField
	}
	kept, start := append(outline(nil), found...), d.Line
	return func(field string) int { return kept.lineOf(splitField(field), start) }
}

// An outline lists a document's keys and indexes, each followed by those below it.
type outline []outlineEntry

type outlineEntry struct {
	key         unique.Handle[string]
	line, below int32
}

// add appends what is below a node.
func (o outline) add(node *yaml.Node) (_ outline, plain bool) {
	if node == nil || node.Kind == yaml.AliasNode {
		return o, false
	}
	for i := 0; i < len(node.Content); i++ {
		first, key := node.Content[i], node.Content[i].Value
		if node.Kind == yaml.MappingNode {
			i++
		} else {
			key = strconv.Itoa(i)
		}

		at := len(o)
		o = append(o, outlineEntry{key: unique.Make(key), line: int32(first.Line)})
		if o, plain = o.add(node.Content[i]); !plain || isMergeKey(first) {
			return o, false
		}
		o[at].below = int32(len(o) - at - 1)
	}
	return o, true
}

// lineOf gives the line of the nearest parent for a field that is missing, and start if there is none.
func (o outline) lineOf(path []string, start int) int {
	line := start
	for len(path) > 0 && len(o) > 0 {
		entry, below := o[0], o[1:1+o[0].below]
		if entry.key.Value() == path[0] { // the last of a repeated key counts
			line = below.lineOf(path[1:], int(entry.line))
		}
		o = o[1+entry.below:]
	}
	return line
}
