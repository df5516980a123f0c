package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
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

	placeholder = regexp.MustCompile(`\{\{([ \t]*[A-Za-z_][\w.|\t -]*)\}\}`)
	showBraces  = strings.NewReplacer(hiddenOpen, "{{", hiddenClose, "}}")

	// libraryError matches any text: the library's errors have no fields, and some have no line.
	libraryError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	// countedFromZero matches the problems of the library's parser, which numbers lines from 0 where its scanner numbers them from 1.
	countedFromZero = regexp.MustCompile(`^did not find expected (key|node content|'-' indicator|',' or|<document start>)`)
)

// decode hands on the node of each document in a piece of YAML, which has linesBefore it in the file.
// The library's third version has kubectl's grammar; its fourth refuses [apply, -f, -].
func decode(file string, linesBefore int, text []byte, budget *Budget, each func(*yaml.Node) error) error {
	hide := bytes.Contains(text, []byte("{{")) && !bytes.ContainsAny(text, hiddenOpen+hiddenClose)
	if hide {
		text = placeholder.ReplaceAll(text, []byte(hiddenOpen+"${1}"+hiddenClose))
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return syntaxError(file, linesBefore, text, err)
		}
		restore(&doc, linesBefore, hide)
		if err := budget.spend(file, &doc); err != nil {
			return err
		}
		if err := each(&doc); err != nil {
			return err
		}
	}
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

// syntaxError is the library's error, with the file and the line first.
func syntaxError(file string, linesBefore int, text []byte, err error) error {
	match := libraryError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1])
	problem := match[2]
	if strings.HasPrefix(problem, "exceeded max depth") {
		return tooDeep(file, linesBefore+max(line, 1))
	}
	if isJSONFile(file) {
		if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
			return invalid(file, linesBefore+1+countLines(text[:syntax.Offset]), "invalid JSON: %w", syntax)
		}
	}
	line, problem = explain(text, line, problem)
	return invalid(file, linesBefore+min(line, 1+countLines(text)), "invalid YAML: %s", problem)
}

// explain has plainer words for the mistakes of pasted text, which are hard to see.
func explain(text []byte, line int, problem string) (int, string) {
	switch {
	case strings.HasPrefix(problem, "unknown anchor"): // The message quotes the alias, which could be a password.
		alias := "*" + strings.Split(problem, "'")[1]
		before, _, _ := bytes.Cut(text, []byte(alias))
		return 1 + countLines(before), `an alias names no anchor; quote a value that starts with "*"`
	case strings.HasPrefix(problem, "control characters"):
		at := bytes.IndexFunc(text, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) })
		return 1 + countLines(text[:max(at, 0)]), problem
	case line == 0 || countedFromZero.MatchString(problem):
		line++
	}

	// The library often fails only on the line after the mistake.
	for _, suspect := range []int{line - 1, line} {
		if misplacedNoBreak.MatchString(lineText(text, suspect)) {
			return suspect, noBreakSpaceProblem
		}
	}
	switch content := strings.TrimLeft(lineText(text, line), " "); {
	case strings.HasPrefix(content, "\t"):
		problem = "indented with a tab; YAML needs spaces"
	case strings.HasPrefix(content, "```"):
		problem = "a Markdown code fence; remove the lines that start with ```"
	case problem == "did not find expected key", problem == "did not find expected '-' indicator":
		problem += "; check the indentation from this line on"
	}
	return line, problem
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
