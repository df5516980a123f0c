package document

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/aliasdata"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"
)

// To YAML, an unquoted {{ name }} is a map whose key is a map, which no JSON
// value can be. So its braces are swapped for two of the characters that
// Unicode keeps for a program's own use, and swapped back once it is a scalar.
const (
	hiddenOpen  = "\uFDD0"
	hiddenClose = "\uFDD1"
)

// Text that is copied from a web page often has these in place of spaces.
const (
	noBreakSpace        = "\u00A0"
	noBreakSpaceProblem = "a non-breaking space (U+00A0) stands where YAML needs an ordinary one"
)

var (
	// misplacedNoBreak finds one in a line's indentation, or after its dash or its key.
	misplacedNoBreak = regexp.MustCompile(`^[ -]*(?:[\w./-]+:)?` + noBreakSpace)

	placeholder = regexp.MustCompile(`\{\{([ \t]*[A-Za-z_][\w.|\t -]*)\}\}`)
	showBraces  = strings.NewReplacer(hiddenOpen, "{{", hiddenClose, "}}")
)

// newLoader lets an alias name an anchor of an earlier document. The library counts depth from 1.
func newLoader(text []byte) (*yaml.Loader, error) {
	anchors, err := aliasdata.New(aliasdata.WithStream(true))
	if err != nil {
		return nil, err
	}
	return yaml.NewLoader(bytes.NewReader(text), yaml.WithPlugin(anchors, loaderlimits.New(loaderlimits.DepthValue(MaxDepth+1))))
}

// decode appends the root node of each document in a piece of YAML, which has linesBefore it in the file.
func decode(roots []*yaml.Node, file string, linesBefore int, text []byte) ([]*yaml.Node, error) {
	hide := bytes.Contains(text, []byte("{{")) && !bytes.ContainsAny(text, hiddenOpen+hiddenClose)
	if hide {
		text = placeholder.ReplaceAll(text, []byte(hiddenOpen+"${1}"+hiddenClose))
	}
	loader, err := newLoader(text)
	for err == nil {
		var doc yaml.Node
		err = loader.Load(&doc)
		restore(&doc, linesBefore, hide)
		roots = append(roots, doc.Content...)
		if len(roots) > MaxDocuments {
			return nil, tooManyDocuments(file, doc.Line)
		}
	}

	failure, located := errors.AsType[*yaml.LoadError](err)
	switch {
	case errors.Is(err, io.EOF):
		return roots, nil
	case !located:
		return nil, invalid(file, linesBefore+1, "invalid YAML: %w", err)
	case strings.HasPrefix(failure.Message, "exceeded max depth"): // The library has no type for this.
		return nil, tooDeep(file, linesBefore+failure.Mark.Line)
	}
	line, problem := explain(failure, text)
	if strings.HasSuffix(strings.ToLower(file), ".json") {
		return nil, invalid(file, linesBefore+line, "invalid JSON: %s", problem)
	}
	return nil, invalid(file, linesBefore+line, "invalid YAML: %s", problem)
}

// restore gives nodes the lines and the braces that they have in the file.
func restore(node *yaml.Node, linesBefore int, hidden bool) {
	node.Line += linesBefore
	if hidden && strings.Contains(node.Value, hiddenOpen) {
		node.Value = showBraces.Replace(node.Value)
	}
	for _, child := range node.Content {
		restore(child, linesBefore, hidden)
	}
}

// explain gives the library's line and message, or plainer words for the mistakes of pasted text, which are hard to see.
func explain(failure *yaml.LoadError, text []byte) (line int, problem string) {
	line = failure.Mark.Line
	switch {
	case failure.Stage == yaml.ReaderStage: // It knows only the offset.
		return 1 + countLines(text[:min(failure.Mark.Index, len(text))]), failure.Message
	case failure.Stage == yaml.ComposerStage: // Its message quotes the alias, which could be a password.
		return line, `an alias names no anchor; quote a value that starts with "*"`
	case strings.HasPrefix(strings.TrimLeft(lineText(text, line), " "), "\t") &&
		strings.IndexByte(lineText(text, line), '\t') == failure.Mark.Column-1:
		return line, "indented with a tab; YAML needs spaces"
	case failure.Stage == yaml.ScannerStage && failure.ContextMark.Line > 0: // An unclosed quote is mended where it opens.
		line = failure.ContextMark.Line
	}

	// The parser often fails only on the line after the mistake.
	for _, suspect := range []int{line - 1, line} {
		if misplacedNoBreak.MatchString(lineText(text, suspect)) {
			return suspect, noBreakSpaceProblem
		}
	}
	if strings.HasPrefix(strings.TrimSpace(lineText(text, line)), "```") {
		return line, "a Markdown code fence; remove the lines that start with ```"
	}
	return min(line, 1+countLines(bytes.TrimRight(text, "\n"))), failure.Message
}

func lineText(text []byte, line int) string {
	for content := range bytes.Lines(text) {
		line--
		if line == 0 {
			return string(content)
		}
	}
	return ""
}
