package document

import (
	"fmt"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"postern.dev/postern/internal/fault"
)

// converter turns the nodes of one file into values. An alias becomes a copy,
// so editing one value never changes another.
type converter struct {
	Parser
	file string
	// asKubectl follows kubectl where it departs from YAML 1.2: yes, no, on and off are booleans, and "<<" overrides the keys above it.
	asKubectl bool
	// keepsAll is set if every document will be in memory at once.
	keepsAll bool
	alias    *yaml.Node // the outermost alias being expanded
}

func (c *converter) value(node *yaml.Node, depth int) (any, error) {
	if depth > MaxDepth {
		return nil, tooDeep(c.file, node.Line)
	}
	if c.alias != nil {
		c.Budget.values++
		c.Budget.bytes += len(node.Value)
		if c.Budget.values > MaxAliasValues || c.Budget.bytes > MaxAliasBytes {
			return nil, fault.TooLarge.Errorf("%s:%d: aliases expand to more than %d values or %d MiB",
				c.file, c.alias.Line, MaxAliasValues, MaxAliasBytes>>20)
		}
	}
	switch node.Kind {
	case yaml.MappingNode:
		return c.mapping(node, depth+1)
	case yaml.SequenceNode:
		return c.sequence(node, depth+1)
	case yaml.AliasNode:
		if c.alias == nil {
			c.alias = node
			defer func() { c.alias = nil }()
		}
		return c.value(node.Alias, depth)
	default:
		return c.scalar(node)
	}
}

func (c *converter) sequence(node *yaml.Node, depth int) ([]any, error) {
	items := make([]any, len(node.Content))
	for i, child := range node.Content {
		var err error
		if items[i], err = c.value(child, depth); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func (c *converter) mapping(node *yaml.Node, depth int) (map[string]any, error) {
	fields := make(map[string]any, len(node.Content)/2)
	merged := map[string]any{}
	kindTwice := false
	var conflict error
	for i := 0; i+1 < len(node.Content); i += 2 {
		keyNode, valueNode := node.Content[i], node.Content[i+1]
		if isMergeKey(keyNode) {
			if err := c.merge(merged, fields, valueNode, depth); err != nil {
				return nil, err
			}
			continue
		}
		key, err := c.key(keyNode, depth)
		if err != nil {
			return nil, err
		}
		value, err := c.value(valueNode, depth)
		if err != nil {
			return nil, err
		}
		earlier, repeated := fields[key]
		if repeated && conflict == nil && !reflect.DeepEqual(earlier, value) {
			conflict = invalid(c.file, keyNode.Line, "the key %q appears twice, with different values", key)
		}
		kindTwice = kindTwice || repeated && key == "kind"
		fields[key] = value
	}
	addMissing(fields, merged)

	switch {
	case conflict == nil, c.LastKeyWins:
		return fields, nil
	case !c.manifests:
		return nil, conflict
	case kindTwice && fields["apiVersion"] != nil: // kubectl would lose a whole object
		return nil, fmt.Errorf(`%w; is a "---" missing between two objects?`, conflict)
	}
	return fields, nil
}

func isMergeKey(node *yaml.Node) bool {
	return node.Tag == "!!merge" && node.Value == "<<"
}

func (c *converter) key(node *yaml.Node, depth int) (string, error) {
	key, err := c.value(node, depth)
	if err != nil {
		return "", err
	}
	switch key := key.(type) {
	case string:
		// To YAML, a non-breaking space is part of the key, which would silently land one level up.
		if node.Style == 0 && strings.HasPrefix(key, noBreakSpace) {
			return "", invalid(c.file, node.Line, "invalid YAML: %s", noBreakSpaceProblem)
		}
		return key, nil
	case nil, map[string]any, []any:
		return "", invalid(c.file, node.Line, `a key must be text; quote a value that starts with "{{"`)
	default:
		return fmt.Sprint(key), nil
	}
}

// merge adds the fields that a "<<" key brings to merged. Where they override those written above it, it removes those.
func (c *converter) merge(merged, written map[string]any, node *yaml.Node, depth int) error {
	value, err := c.value(node, depth)
	if err != nil {
		return err
	}
	sources, isList := value.([]any)
	if !isList {
		sources = []any{value}
	}
	brought := map[string]any{}
	for _, source := range sources {
		fields, isMap := source.(map[string]any)
		if !isMap {
			return invalid(c.file, node.Line, `"<<" takes a map or a list of maps`)
		}
		addMissing(brought, fields)
	}

	if c.asKubectl {
		for key := range brought {
			delete(written, key)
			delete(merged, key)
		}
	}
	addMissing(merged, brought)
	return nil
}

func addMissing(to, from map[string]any) {
	for key, value := range from {
		if _, set := to[key]; !set {
			to[key] = value
		}
	}
}
