package report

import (
	"fmt"
	"io"
	"strings"
)

// Text writes a line for each finding, in the form that editors jump to, then the diff if the object was mutated.
// The last line is the summary.
func Text(w io.Writer) Writer {
	return &textWriter{out: w}
}

type textWriter struct {
	out     io.Writer
	written bool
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
	if text.Len() == 0 {
		return nil
	}
	t.written = true
	_, err := io.WriteString(t.out, text.String())
	return err
}

func (t *textWriter) Finish(summary Summary) error {
	gap := ""
	if t.written {
		gap = "\n"
	}
	_, err := fmt.Fprintf(t.out, "%s%s\n", gap, summary)
	return err
}

func textLine(object Object, finding Finding) string {
	return located(finding.File, finding.Line, string(finding.Action)+": "+sentence(object, finding))
}

func located(file string, line int, text string) string {
	if file != "" {
		text = position(file, line) + ": " + text
	}
	return oneLine(text)
}
