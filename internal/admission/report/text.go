package report

import (
	"fmt"
	"io"
	"strings"

	"postern.dev/postern/plan"
)

// Text writes a line for each finding, in the form that editors jump to, then the diff if the object was mutated.
// The last line is the summary.
func Text(w io.Writer) Writer { return &textWriter{out: w} }

type textWriter struct {
	out io.Writer
	gap string // the blank line before the summary, once anything precedes it
}

func (t *textWriter) Add(object Object) error {
	var text strings.Builder
	for _, finding := range object.Findings {
		fmt.Fprintln(&text, textLine(object, finding))
	}
	if object.Diff != "" {
		heading := fmt.Sprintf("mutate: %s: [%s]", object, strings.Join(object.Mutators, ", "))
		fmt.Fprintf(&text, "%s\n%s", located(object.File, object.Line, heading), object.Diff)
	}
	text.WriteString(explanationText(object))
	if text.Len() == 0 {
		return nil
	}

	t.gap = "\n"
	_, err := io.WriteString(t.out, text.String())
	return err
}

func (t *textWriter) Finish(summary Summary) error {
	_, err := fmt.Fprintf(t.out, "%s%s\n", t.gap, summary)
	return err
}

func textLine(object Object, finding Finding) string {
	message := finding.Message
	if finding.Error {
		message = "error: " + message
	}
	return located(finding.File, finding.Line, fmt.Sprintf("%s: %s: [%s] %s", finding.Action, object, finding.Policy, message))
}

func located(file string, line int, text string) string {
	if file != "" {
		text = plan.Origin{File: file, Line: line}.String() + ": " + text
	}
	return oneLine(text)
}

// oneLine keeps a name or a message from passing for further lines of the report.
func oneLine(text string) string {
	return strings.NewReplacer("\r\n", " ", "\n", " ", "\r", " ").Replace(strings.TrimSpace(text))
}
