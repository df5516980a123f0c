package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"iter"
	"regexp"
	"strconv"
	"strings"
)

// asYAML yields a file as pieces of YAML, each with the number of lines before it. JSON is YAML already, but for streams
// such as jq prints and for some strings. So each JSON value at the start of the file is a piece, and the rest is the last.
func asYAML(text []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		values := json.NewDecoder(bytes.NewReader(text))
		lines, end := 0, 0
		for {
			var value json.RawMessage
			// A YAML file may start with a key that looks like a JSON scalar, as in `"on": push`.
			if values.Decode(&value) != nil || end == 0 && value[0] != '{' && value[0] != '[' {
				break
			}
			lines += countLines(text[end:values.InputOffset()])
			end = int(values.InputOffset())
			if !yield(lines-countLines(value), requote(value)) {
				return
			}
		}
		if len(bytes.TrimSpace(text[end:])) > 0 {
			yield(lines, text[end:])
		}
	}
}

// requote spells the strings of valid JSON as YAML needs them, on the same lines. YAML has no surrogate pairs,
// and takes a key of over 1,024 characters only after a "?". Braces are escaped so that none is taken for a placeholder's.
func requote(value []byte) (out []byte) {
	for {
		start := bytes.IndexByte(value, '"')
		if start < 0 {
			return append(out, value...)
		}
		end := start + 1
		for ; value[end] != '"'; end++ {
			if value[end] == '\\' {
				end++
			}
		}
		var text string
		_ = json.Unmarshal(value[start:end+1], &text) // the JSON is valid

		out, value = append(out, value[:start]...), value[end+1:]
		if bytes.HasPrefix(bytes.TrimLeft(value, " \t\n"), []byte(":")) {
			out = append(out, "? "...)
		}
		out = append(out, strings.ReplaceAll(strconv.Quote(text), "{", `\x7b`)...)
	}
}

func countLines(text []byte) int { return bytes.Count(text, []byte("\n")) }

// ErrJSONComment is the error of JSON with a comment. As YAML it would be part of the next key, or of one long string.
var ErrJSONComment = errors.New("JSON cannot have a comment; remove it, or write the file as YAML")

// commentLine gives the line of a comment that is the first thing to keep a text from being JSON, or 0.
func commentLine(file string, text []byte) int {
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(struct{})))
	if !ok || syntax.Offset == 0 {
		return 0
	}
	before, rest := text[:syntax.Offset-1], text[syntax.Offset-1:]
	start := yamlSafeComment
	if isJSONFile(file) {
		start = jsonComment
	}
	if !start.Match(rest) {
		return 0
	}
	return 1 + countLines(before)
}

var (
	jsonComment = regexp.MustCompile(`^/[/*]`)
	// yamlSafeComment spares the values that YAML allows, such as //host/path and the glob /*.
	yamlSafeComment = regexp.MustCompile(`^/[/*] +\pL`)
)

func isJSONFile(file string) bool { return strings.HasSuffix(strings.ToLower(file), ".json") }
