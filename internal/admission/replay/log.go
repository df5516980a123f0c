package replay

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
)

// maxLine has room for the largest review, 7 MiB, and for a patch as large as its object.
const maxLine = 16 << 20

// An entry is a line of the log: a decision, or the damaged start of one.
type entry struct {
	admission.Decision
	line    int
	damaged bool
}

// entries reads a log a line at a time. It skips the lines of other logs that share the stream.
func entries(name string, log io.Reader) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		lines := bufio.NewScanner(transform.NewReader(log, unicode.BOMOverride(transform.Nop)))
		lines.Buffer(nil, maxLine)
		number := 0
		for lines.Scan() {
			number++
			found, isDecision := parseLine(lines.Bytes())
			found.line = number
			if found.Format > admission.DecisionFormat {
				yield(entry{}, fault.Invalid.Errorf("%s:%d: the decision has format %d, and this Postern reads %d",
					name, number, found.Format, admission.DecisionFormat))
				return
			}
			if isDecision && !yield(found, nil) {
				return
			}
		}
		if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(entry{}, fault.TooLarge.Errorf("%s:%d: the line is longer than %d MiB", name, number+1, maxLine>>20))
		} else if err != nil {
			yield(entry{}, fault.Invalid.Errorf("%s: %w", name, err))
		}
	}
}

// parseLine skips any prefix, such as a time or a pod's name, that a log collector has added.
func parseLine(line []byte) (found entry, isDecision bool) {
	start := bytes.IndexByte(line, '{')
	if start < 0 {
		return entry{}, false
	}
	line = line[start:]
	startsLikeDecision := bytes.HasPrefix(line, []byte(`{"format":`))

	err := json.Unmarshal(line, &found.Decision)
	if found.Format > 0 && (found.Phase != "" || startsLikeDecision) {
		found.damaged = err != nil || found.Phase != policies.Mutate && found.Phase != policies.Validate
		return found, true
	}
	return entry{damaged: true}, err != nil && startsLikeDecision
}
