// Package manual follows the manual's tutorials as a reader would, so that a page cannot drift from the product.
// Start at [Read] and [NewReader]. It is not part of Postern's Go API.
//
// A page needs no markup. A fenced block's language, and the paragraph above it, say what to do with it:
//
//   - "console" holds commands after "$ ", each followed by all that it prints. In that output, "..." stands for any
//     text within a line, and a line of only "..." for any number of lines. A command that shows no output must succeed.
//   - "sh" is a script that must succeed. What it prints is not compared.
//   - After "Save ... as `PATH`", a block in any language is that file.
//   - After "leave it running", a command runs in a second terminal, and the reader goes on once it has printed what the
//     page shows. The lines of that output that begin with "export" are pasted into the first terminal.
//   - After "a few seconds", a command is repeated until it prints what the page shows.
//
// Any other block is only an illustration.
package manual

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/text"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

// A Step is one thing that a page tells its reader to do: save a file, or run a command.
type Step struct {
	Line    int    // of its block on the page
	File    string // where to save Text; if empty, Text is a command
	Text    string
	Output  string // what the page shows that the command prints
	Running bool   // it is left running
	Repeat  bool   // it may take a few tries
}

const anyOutput = "...\n"

var saveAs = regexp.MustCompile("\\b[Ss]ave\\b.* as `([^`]+)`")

// Read returns the steps of a page, which is named by its path in the repository.
func Read(t testing.TB, page string) []Step {
	t.Helper()
	steps, err := parse(must.Get(os.ReadFile(sandboxtest.Repository(t, page)))(t))
	if err != nil || len(steps) == 0 {
		t.Fatalf("%s has %d steps (error: %v)", page, len(steps), err)
	}
	return steps
}

func parse(page []byte) (steps []Step, err error) {
	document := goldmark.DefaultParser().Parse(text.NewReader(page))
	err = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		block, fenced := node.(*ast.FencedCodeBlock)
		if !entering || !fenced || block.Lines().Len() == 0 {
			return ast.WalkContinue, nil
		}
		found, err := stepsOf(block, page)
		steps = append(steps, found...)
		return ast.WalkContinue, err
	})
	return steps, err
}

func stepsOf(block *ast.FencedCodeBlock, page []byte) ([]Step, error) {
	above := paragraphAbove(block, page)
	step := Step{
		Line:    1 + bytes.Count(page[:block.Lines().At(0).Start], []byte("\n")),
		Text:    string(block.Lines().Value(page)),
		Running: strings.Contains(strings.ToLower(above), "leave it running"),
		Repeat:  strings.Contains(strings.ToLower(above), "a few seconds"),
	}
	language := string(block.Language(page))
	switch file := saveAs.FindStringSubmatch(above); {
	case file != nil:
		return []Step{{Line: step.Line, File: file[1], Text: step.Text}}, nil
	case language == "console":
		return splitAtPrompts(step)
	case language == "sh":
		step.Text, step.Output = "set -e\n"+step.Text, anyOutput
		return []Step{step}, nil
	}
	return nil, nil
}

// paragraphAbove returns the paragraph that leads to a block, on one line.
func paragraphAbove(block ast.Node, page []byte) string {
	above := block.PreviousSibling()
	if above == nil || above.Kind() != ast.KindParagraph && above.Kind() != ast.KindTextBlock {
		return ""
	}
	return strings.Join(strings.Fields(string(above.Lines().Value(page))), " ")
}

func splitAtPrompts(block Step) ([]Step, error) {
	var steps []Step
	for line := range strings.Lines(block.Text) {
		if command, prompted := strings.CutPrefix(line, "$ "); prompted {
			steps = append(steps, Step{Line: block.Line, Text: command, Running: block.Running, Repeat: block.Repeat})
			continue
		}
		if len(steps) == 0 {
			return nil, fmt.Errorf(`line %d: a console block must begin with "$ "`, block.Line)
		}
		last := &steps[len(steps)-1]
		if strings.HasSuffix(last.Text, "\\\n") {
			last.Text += line
		} else {
			last.Output += line
		}
	}
	return steps, nil
}

// shows reports whether a command printed what the page shows. Blank lines, and spaces at the end of a line, do not count.
func shows(page, printed string) bool {
	var pattern strings.Builder
	for line := range strings.Lines(trimLines(page)) {
		if line == anyOutput {
			pattern.WriteString(`(?:.*\n)*`)
		} else {
			pattern.WriteString(strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, ".*"))
		}
	}
	return regexp.MustCompile(`\A` + pattern.String() + `\z`).MatchString(trimLines(printed))
}

func trimLines(output string) string {
	var trimmed strings.Builder
	for line := range strings.Lines(output) {
		if line = strings.TrimRight(line, " \t\r\n"); line != "" {
			trimmed.WriteString(line + "\n")
		}
	}
	return trimmed.String()
}
