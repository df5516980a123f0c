package report

import (
	"bytes"
	"io"

	"postern.dev/postern/policies"
)

// JSON writes {"objects": [...], "summary": {...}}, an object at a time.
func JSON(w io.Writer) Writer { return &jsonWriter{out: w} }

type jsonWriter struct {
	out     io.Writer
	started bool
}

const jsonOpening = "{\n  \"objects\": ["

func (j *jsonWriter) Add(object Object) error {
	before := ",\n    "
	if !j.started {
		before = jsonOpening + "\n    "
	}
	j.started = true
	return j.write(before, object, "    ", "")
}

func (j *jsonWriter) Finish(summary Summary) error {
	before := "\n  ]"
	if !j.started {
		before = jsonOpening + "]"
	}
	return j.write(before+",\n  \"summary\": ", summary, "  ", "\n}\n")
}

func (j *jsonWriter) write(before string, value any, indent, after string) error {
	text := bytes.NewBufferString(before)
	if err := encodeJSON(text, value, indent); err != nil {
		return err
	}
	text.Truncate(text.Len() - len("\n"))
	text.WriteString(after)
	_, err := text.WriteTo(j.out)
	return err
}

// MarshalJSON puts the members in a report's order, which is not the decision log's.
func (f Finding) MarshalJSON() ([]byte, error) {
	var text bytes.Buffer
	err := encodeJSON(&text, struct {
		Policy  string          `json:"policy"`
		Action  policies.Action `json:"action"`
		Message string          `json:"message"`
		Field   string          `json:"field,omitempty"`
		File    string          `json:"file,omitempty"`
		Line    int             `json:"line,omitempty"`
		Error   bool            `json:"error,omitempty"`
	}{f.Policy, f.Action, f.Message, f.Field, f.File, f.Line, f.Error}, "")
	return text.Bytes(), err
}
