package ready

import (
	"strings"

	"postern.dev/postern/internal/document/clip"
)

// A State is how far an object has come. Failed is not final: the same object
// is ready once its cause has gone.
type State string

// The states.
const (
	Ready        State = "ready"
	Provisioning State = "provisioning"
	Failed       State = "failed"
)

// A Verdict is a state and why. The reason does not name the judged object.
type Verdict struct {
	State  State
	Reason string
}

// Done is the verdict on what is ready.
func Done() Verdict { return Verdict{State: Ready} }

// Waiting is the verdict on what is still on its way.
func Waiting(reason string) Verdict { return Verdict{State: Provisioning, Reason: reason} }

// Failure is the verdict on what will not be ready until something changes.
func Failure(reason string) Verdict { return Verdict{State: Failed, Reason: reason} }

// within puts a cause's context in front of it.
func (v Verdict) within(context string) Verdict {
	v.Reason = explain(context, v.Reason)
	return v
}

// explain joins the parts of a reason, each on one line and of a readable length.
func explain(parts ...string) string {
	const maxPart = 1000
	var kept []string
	for _, part := range parts {
		part = clip.Bytes(strings.Join(strings.Fields(part), " "), maxPart)
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, ": ")
}
