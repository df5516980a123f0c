package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"

	"go.yaml.in/yaml/v3"
)

func startsLikeJSON(text []byte) bool {
	text = bytes.TrimLeft(text, " \t\n")
	return len(text) > 0 && (text[0] == '{' || text[0] == '[')
}

// jsonParser reads JSON into the nodes that YAML is read into. The YAML parser
// cannot: it refuses tabs, streams, long keys and some of JSON's escapes.
type jsonParser struct {
	file    string
	text    []byte
	decoder *json.Decoder
	line    int // of the last token,
	offset  int // which ends here
}

func parseJSON(file string, text []byte) ([]*yaml.Node, error) {
	p := jsonParser{file: file, text: text, decoder: json.NewDecoder(bytes.NewReader(text)), line: 1}
	p.decoder.UseNumber()
	var roots []*yaml.Node
	for len(bytes.TrimLeft(text[p.offset:], " \t\n")) > 0 {
		root, err := p.node(0)
		if err != nil {
			return nil, err
		}
		if roots = append(roots, root); len(roots) > MaxDocuments {
			return nil, tooManyDocuments(file, root.Line)
		}
	}
	return roots, nil
}

func (p *jsonParser) node(depth int) (*yaml.Node, error) {
	if depth > MaxDepth {
		return nil, tooDeep(p.file, p.line)
	}
	token, err := p.token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line}
	switch token := token.(type) {
	case string:
		node.Value, node.Style = token, yaml.DoubleQuotedStyle
	case json.Number:
		node.Value = token.String()
	case bool:
		node.Value = strconv.FormatBool(token)
	case json.Delim:
		node.Kind = yaml.SequenceNode
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		for p.decoder.More() {
			child, err := p.node(depth + 1)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = p.token()
	}
	return node, err
}

func (p *jsonParser) token() (json.Token, error) {
	token, err := p.decoder.Token()
	end := int(p.decoder.InputOffset())
	p.line += bytes.Count(p.text[p.offset:end], []byte("\n"))
	p.offset = end
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, invalid(p.file, p.line, "invalid JSON: the file ends too early")
	case err != nil:
		return nil, invalid(p.file, p.line, "invalid JSON: %w", err)
	}
	return token, nil
}
