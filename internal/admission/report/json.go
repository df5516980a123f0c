package report

import (
	"bytes"
	"io"
)

// JSON writes {"objects": [...], "summary": {...}}, an object at a time.
func JSON(w io.Writer) Writer {
	return &jsonWriter{out: w}
}

type jsonWriter struct {
	out     io.Writer
	started bool
}

const jsonOpening = "{\n  \"objects\": ["

func (j *jsonWriter) Add(object Object) error {
	before := ",\n    "
	if !j.started {
		j.started, before = true, jsonOpening+"\n    "
	}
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
