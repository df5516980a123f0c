package admission

import (
	"encoding/json"
	"io"
	"log/slog"
	"sync"

	"postern.dev/postern/policies"
)

// A DecisionLog writes one JSON line for each decision that has a finding, a patch or an excuse.
// A line is written before the response is sent, since Lambda does nothing afterwards.
type DecisionLog struct {
	Writer io.Writer
	// All adds the decisions that simply allow.
	All bool
	// Inputs keeps each review, for replay.
	Inputs bool

	mutex   sync.Mutex
	failing bool
}

// write never fails a request: it reports the first error of a run of them.
func (l *DecisionLog) write(d *Decision, r *policies.Request, log *slog.Logger) {
	if l == nil || !l.All && !d.isNotable() {
		return
	}
	line, err := l.encode(*d, r)

	l.mutex.Lock()
	defer l.mutex.Unlock()
	if err == nil {
		_, err = l.Writer.Write(append(line, '\n'))
	}
	if err != nil && !l.failing {
		log.Error("the decision log cannot be written", "error", err)
	}
	l.failing = err != nil
}

func (l *DecisionLog) encode(d Decision, r *policies.Request) (line []byte, err error) {
	if l.Inputs {
		if d.Input, err = maskedInput(r); err != nil {
			return nil, err
		}
	}
	return json.Marshal(d)
}
