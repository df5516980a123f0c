package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// word matches text that no version of YAML takes for a number, a date or syntax.
var word = regexp.MustCompile(`^(--?)?[A-Za-z_/]`)

// Marshal writes a value as YAML, with sorted keys, so that both Parse and
// kubectl read back exactly that value. The usual libraries round big numbers,
// and fail on some control characters.
func Marshal(value any) ([]byte, error) {
	node, err := nodeOf(value)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err = errors.Join(encoder.Encode(node), encoder.Close())
	return out.Bytes(), err
}

func nodeOf(value any) (*yaml.Node, error) {
	var children []any
	node := &yaml.Node{Kind: yaml.SequenceNode}
	switch value := value.(type) {
	case string:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: value, Style: styleOf(value)}, nil
	case []any:
		children = value
	case map[string]any:
		node.Kind = yaml.MappingNode
		for _, key := range slices.Sorted(maps.Keys(value)) {
			children = append(children, key, value[key])
		}
	default:
		encoded, err := json.Marshal(value)
		return &yaml.Node{Kind: yaml.ScalarNode, Value: string(encoded)}, err
	}
	for _, child := range children {
		childNode, err := nodeOf(child)
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, childNode)
	}
	return node, nil
}

// styleOf leaves it to the encoder to quote what plain or literal style cannot hold.
func styleOf(text string) yaml.Style {
	unprintable := strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) })
	switch {
	case text == "" || text[0] <= ' ' || unprintable:
		return yaml.DoubleQuotedStyle
	case strings.Contains(text, "\n"):
		return yaml.LiteralStyle
	}
	kubectl := converter{asKubectl: true}
	read, _ := kubectl.plain(&yaml.Node{Value: text})
	if read != any(text) || !word.MatchString(text) {
		return yaml.DoubleQuotedStyle
	}
	return 0
}
