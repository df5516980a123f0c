package document

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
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

	placeholder   = regexp.MustCompile(`\{\{([ \t]*[A-Za-z_][\w.|\t -]*)\}\}`)
	showBraces    = strings.NewReplacer(hiddenOpen, "{{", hiddenClose, "}}")
	yamlProblem   = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)$`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

func parseYAML(file string, text []byte) ([]*yaml.Node, error) {
	hide := bytes.Contains(text, []byte("{{")) && !bytes.ContainsAny(text, hiddenOpen+hiddenClose)
	if hide {
		text = placeholder.ReplaceAll(text, []byte(hiddenOpen+"${1}"+hiddenClose))
	}
	var roots []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, yamlError(file, text, err)
		}
		if hide {
			restoreBraces(&doc)
		}
		if roots = append(roots, doc.Content...); len(roots) > MaxDocuments {
			return nil, tooManyDocuments(file, doc.Line)
		}
	}
}

func restoreBraces(node *yaml.Node) {
	if strings.Contains(node.Value, hiddenOpen) {
		node.Value = showBraces.Replace(node.Value)
	}
	for _, child := range node.Content {
		restoreBraces(child)
	}
}

// yamlError gives the library's error a line where it has none, and takes the
// file's own text out of it: that could be a password that starts with "*".
func yamlError(file string, text []byte, err error) error {
	line, problem := 1, err.Error()
	if match := yamlProblem.FindStringSubmatch(problem); match != nil {
		problem = match[2]
		if n, err := strconv.Atoi(match[1]); err == nil {
			line = n
			if countsFromZero(problem) {
				line++
			}
		}
	}
	switch anchor := unknownAnchor.FindStringSubmatch(problem); {
	case anchor != nil:
		line = lineAt(text, bytes.Index(text, []byte("*"+anchor[1])))
		problem = `an alias names no anchor; quote a value that starts with "*"`
	case strings.HasPrefix(problem, "control characters"):
		line = lineAt(text, bytes.IndexFunc(text, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }))
	case strings.HasPrefix(problem, "exceeded max depth"):
		return tooDeep(file, line)
	case problem == "did not find expected key", problem == "did not find expected '-' indicator":
		line = firstFailingLine(text, line, problem)
	}
	switch content := lineText(text, line); {
	case bytes.HasPrefix(content, []byte("\t")):
		problem = "indented with a tab; YAML needs spaces"
	case bytes.HasPrefix(content, []byte("```")):
		problem = "a Markdown code fence; remove the lines that start with ```"
	}
	// The parser often fails only on the line after it.
	for _, suspect := range []int{line - 1, line} {
		if misplacedNoBreak.Match(lineText(text, suspect)) {
			return invalid(file, suspect, "invalid YAML: %s", noBreakSpaceProblem)
		}
	}
	return invalid(file, min(line, lineAt(text, len(text))), "invalid YAML: %s", problem)
}

// countsFromZero picks out the problems of the library's parser, which numbers
// lines from 0 where its scanner numbers them from 1.
func countsFromZero(problem string) bool {
	switch strings.TrimPrefix(problem, "did not find expected ") {
	case "key", "node content", "'-' indicator", "',' or ']'", "',' or '}'", "<document start>":
		return true
	}
	return false
}

// firstFailingLine finds a wrongly indented line, for which the library gives
// only the start of the enclosing block, by parsing ever shorter beginnings.
func firstFailingLine(text []byte, block int, problem string) int {
	const worthSearching = 1 << 20
	if len(text) > worthSearching {
		return block
	}
	length := sort.Search(len(text), func(n int) bool {
		decoder := yaml.NewDecoder(bytes.NewReader(text[:n]))
		for {
			if err := decoder.Decode(new(yaml.Node)); err != nil {
				return strings.HasSuffix(err.Error(), problem)
			}
		}
	})
	return max(block, lineAt(text, length-1))
}

// lineText is a line without the spaces that indent it.
func lineText(text []byte, line int) []byte {
	for content := range bytes.Lines(text) {
		if line--; line == 0 {
			return bytes.TrimLeft(content, " ")
		}
	}
	return nil
}
