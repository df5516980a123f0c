package runner

import (
	"bytes"
	"encoding/json"
	"errors"
	"unicode/utf8"

	"postern.dev/postern/internal/document/lazy"
	"postern.dev/postern/internal/fault"
)

// Status is how far a job has come.
type Status string

// Postern itself says only Pending and Failed. A runner says any of the four.
const (
	Pending   Status = "pending"
	Running   Status = "running"
	Succeeded Status = "succeeded"
	Failed    Status = "failed"
)

// Job is what every answer about a job has. A runner may add fields of its own.
type Job struct {
	ID     string `json:"jobId"`
	Status Status `json:"status" doc:"pending, running, succeeded or failed"`
	Reason string `json:"reason,omitempty" doc:"Why it waits or has failed"`
}

// Submission is what Postern reads of a job's body. The runner gets all of the body.
type Submission struct {
	JobID  string `json:"jobId" doc:"Unique within the run; a runner does the work of one id once"`
	Kind   string `json:"kind,omitempty" doc:"What sort of job it is, for the runner"`
	Runner string `json:"runner,omitempty" doc:"Which runner makes the run's pod; default unless set"`
}

// An id needs no escaping, and cannot be "." or "..", so it cannot leave its place in a path.
var validID = lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9._:-]{0,127}$`)

// CheckID refuses what cannot be the id of a run or of a job.
func CheckID(what, id string) error {
	if !validID().MatchString(id) {
		return fault.Invalid.Errorf("the %s id %.140q must be 1 to 128 letters, digits and . _ : -, and start with a letter or digit", what, id)
	}
	return nil
}

func parseSubmission(body []byte) (Submission, error) {
	var (
		submission Submission
		fields     map[string]json.RawMessage // a struct would also take "JOBID", which the runner would not
	)
	err := json.Unmarshal(body, &fields)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(body[:min(int(syntax.Offset), len(body))], []byte("\n"))
		return submission, fault.Invalid.Errorf("the job: line %d: %w", line, syntax)
	}
	if err != nil || !utf8.Valid(body) {
		return submission, fault.Invalid.Errorf("the job must be a JSON object, in UTF-8")
	}
	text := func(name string, into *string) error {
		if raw, ok := fields[name]; ok && json.Unmarshal(raw, into) != nil {
			return fault.Invalid.Errorf("the job's %s must be a string", name)
		}
		return nil
	}
	if err := errors.Join(text("jobId", &submission.JobID), text("kind", &submission.Kind), text("runner", &submission.Runner)); err != nil {
		return submission, err
	}
	if submission.JobID == "" {
		return submission, fault.Invalid.Errorf("the job needs a jobId")
	}
	return submission, CheckID("job", submission.JobID)
}

// asJob gives the pod's state as the answer about one of its jobs.
func (s state) asJob(job string) json.RawMessage {
	encoded, _ := json.Marshal(Job{ID: job, Status: s.status, Reason: s.reason}) // strings always encode
	return encoded
}
