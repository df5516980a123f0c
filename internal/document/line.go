package document

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxMergeDepth bounds the search through maps that merge maps that merge maps.
const maxMergeDepth = 4

// LineOf returns the line of a field, given its keys and list indexes. For a
// field that the file lacks it returns the line of the nearest parent.
func (d Document) LineOf(path ...string) int {
	line, node := d.Line, d.node
	for _, segment := range path {
		next, child := step(node, segment, 0)
		if child == nil {
			break
		}
		line, node = next, child
	}
	return line
}

// LineOfField is LineOf for a path as Kubernetes prints one, such as
// spec.containers[0].image or metadata.labels[example.com/team], or for a JSON
// Pointer.
func (d Document) LineOfField(field string) int {
	return d.LineOf(splitField(field)...)
}

// RepeatedKey finds the first key that appears again with other text. The line is 0 if there is none.
func (d Document) RepeatedKey() (key string, line int) {
	if node := repeatedKey(d.node); node != nil {
		return node.Value, node.Line
	}
	return "", 0
}

func repeatedKey(node *yaml.Node) *yaml.Node {
	if node == nil {
		return nil
	}
	values := map[string]*yaml.Node{}
	for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
		key, value := node.Content[i], node.Content[i+1]
		if earlier := values[key.Value]; earlier != nil && !isMergeKey(key) && !sameText(earlier, value) {
			return key
		}
		values[key.Value] = value
	}
	for _, child := range node.Content {
		if key := repeatedKey(child); key != nil {
			return key
		}
	}
	return nil
}

func sameText(a, b *yaml.Node) bool {
	return a.Kind == b.Kind && a.Value == b.Value && slices.EqualFunc(a.Content, b.Content, sameText)
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

func splitField(field string) []string {
	var path []string
	if pointer, ok := strings.CutPrefix(field, "/"); ok {
		for segment := range strings.SplitSeq(pointer, "/") {
			path = append(path, pointerEscapes.Replace(segment))
		}
		return path
	}
	for field != "" {
		var segment string
		if inside, bracketed := strings.CutPrefix(field, "["); bracketed {
			segment, field, _ = strings.Cut(inside, "]")
			segment = strings.Trim(segment, `"'`)
		} else if end := strings.IndexAny(field, ".["); end >= 0 {
			segment, field = field[:end], field[end:]
		} else {
			segment, field = field, ""
		}
		field = strings.TrimPrefix(field, ".")
		if segment != "" {
			path = append(path, segment)
		}
	}
	return path
}

// step finds a child of a node, and the line of its key.
func step(node *yaml.Node, segment string, merges int) (int, *yaml.Node) {
	if node == nil || merges > maxMergeDepth {
		return 0, nil
	}
	switch node.Kind {
	case yaml.AliasNode:
		return step(node.Alias, segment, merges)
	case yaml.SequenceNode:
		if i, err := strconv.Atoi(segment); err == nil && i >= 0 && i < len(node.Content) {
			return node.Content[i].Line, node.Content[i]
		}
	case yaml.MappingNode:
		var merged *yaml.Node
		for i := len(node.Content) - 2; i >= 0; i -= 2 { // the last of a repeated key counts
			if key := node.Content[i]; isMergeKey(key) {
				merged = node.Content[i+1]
			} else if key.Value == segment {
				return key.Line, node.Content[i+1]
			}
		}
		return step(merged, segment, merges+1)
	}
	return 0, nil
}
