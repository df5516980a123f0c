// Package fault says why a call failed, so that the edges can choose an HTTP
// status and an exit code without knowing who failed. Start at [Kind] and [KindOf].
package fault

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// A Kind is a class of failure. Its text is the last part of a problem document's type.
type Kind string

// The kinds. An error that has none is Internal.
const (
	Invalid      Kind = "invalid"      // the caller's input is wrong
	TooLarge     Kind = "too-large"    // the input is past a stated limit
	Unauthorized Kind = "unauthorized" // the caller did not prove who it is
	Denied       Kind = "denied"       // a policy or a rule forbids it
	NotFound     Kind = "not-found"
	Conflict     Kind = "conflict"    // the present state forbids it
	Overloaded   Kind = "overloaded"  // it may work in a moment
	Unavailable  Kind = "unavailable" // something that Postern depends on failed
	Timeout      Kind = "timeout"
	Internal     Kind = "internal"
)

// The ways in which kubeclient has no cluster to ask. They are declared here so that [KindOf] needs no client.
var (
	ErrNoCluster   = errors.New("no cluster is configured")
	ErrUnreachable = errors.New("no answer from the apiserver")
)

type classified struct {
	error
	kind Kind
}

func (c *classified) Unwrap() error { return c.error }

// Errorf is fmt.Errorf for an error of this kind.
func (k Kind) Errorf(format string, arguments ...any) error {
	return k.Wrap(fmt.Errorf(format, arguments...))
}

// Wrap gives an error this kind and keeps its text. It passes nil through.
func (k Kind) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return &classified{error: err, kind: k}
}

// KindOf gives the outermost kind in an error's chain, and "" for nil. A
// refusal by the cluster that nobody classified is Unavailable, whatever its
// code: the apiserver's 401 or 404 is not the caller's.
func KindOf(err error) Kind {
	if err == nil {
		return "" // before the variables below are allocated
	}
	var (
		known   *classified
		refusal apierrors.APIStatus
	)
	switch {
	case errors.As(err, &known):
		return known.kind
	case errors.Is(err, context.DeadlineExceeded):
		return Timeout
	case errors.Is(err, ErrUnreachable), errors.Is(err, ErrNoCluster), errors.As(err, &refusal):
		return Unavailable
	}
	return Internal
}

// Details are further members of a problem document, such as "findings". The values become JSON.
type Details map[string]any

type detailed struct {
	error
	details Details
}

func (d *detailed) Unwrap() error { return d.error }

// WithDetails attaches what a program would want to know of an error.
func WithDetails(err error, details Details) error {
	return &detailed{error: err, details: details}
}

// DetailsOf gives the outermost details in an error's chain, or nil.
func DetailsOf(err error) Details {
	if found, ok := errors.AsType[*detailed](err); ok {
		return found.details
	}
	return nil
}

// Decode reads one member, whether it was attached here or arrived as JSON.
// It reports whether the member is there and fits.
func (d Details) Decode(name string, into any) bool {
	value, present := d[name]
	encoded, err := json.Marshal(value)
	return present && err == nil && json.Unmarshal(encoded, into) == nil
}
