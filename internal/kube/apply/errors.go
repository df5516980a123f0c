package apply

import (
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"postern.dev/postern/internal/document/clip"
	"postern.dev/postern/internal/fault"
	kubeobject "postern.dev/postern/internal/kube/object"
	"postern.dev/postern/kubeclient"
)

// maxMessage keeps a refusal that quotes a whole pod template out of records and comments.
const maxMessage = 1000

// An Error is a write that failed. Its text holds none of a Secret's values.
type Error struct {
	Ref Ref
	// Message is the cause, without the object's name.
	Message string
	cause   error
}

func (e *Error) Error() string { return e.Ref.String() + ": " + e.Message }

func (e *Error) Unwrap() error { return e.cause }

func (o Object) failed(cause error) error {
	message := cause.Error()
	if o.GroupKind() == secretKind {
		message = redact(message, o.body.Object)
	}
	return &Error{Ref: o.Ref, Message: clip.Bytes(message, maxMessage), cause: cause}
}

// A Problem is an error in the form that a record keeps.
type Problem struct {
	Message string `json:"message"`
	// Refused is true if trying again will not help until something changes.
	Refused bool `json:"refused,omitempty"`
}

// ProblemOf describes an error, leaving out the name of the object that an [Error] is about.
func ProblemOf(err error) Problem {
	if err == nil {
		return Problem{}
	}
	if failure, ok := errors.AsType[*Error](err); ok {
		return Problem{Message: failure.Message, Refused: isRefusal(failure.cause)}
	}
	return Problem{Message: clip.Bytes(err.Error(), maxMessage), Refused: isRefusal(err)}
}

// redact hides a Secret's values where the apiserver or a webhook quoted them.
func redact(message string, secret map[string]any) string {
	const shortest = 3 // hiding every "a" would hide the message
	message = kubeobject.RedactorWith(mask, shortest, secret)(message)
	// A value of the wrong type is quoted in Go's syntax.
	message, _, _ = strings.Cut(message, ", got &value.")
	return message
}

func isRefusal(err error) bool {
	switch {
	case errors.Is(err, ErrTerminating), isUnsettled(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return false
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsForbidden(err), apierrors.IsRequestEntityTooLargeError(err):
		return true
	}
	// Server-side apply answers a field that does not fit the schema with a 500.
	return fault.KindOf(err) == fault.Conflict || strings.Contains(err.Error(), "failed to create typed patch object")
}

// isUnsettled recognises the refusals of a namespace whose quota or default
// service account the controllers have yet to set up. Only their text tells.
func isUnsettled(err error) bool {
	return apierrors.IsForbidden(err) &&
		(strings.Contains(err.Error(), "status unknown for quota") || strings.Contains(err.Error(), `serviceaccount "default" not found`))
}

func isAbsent(err error) bool { return apierrors.IsNotFound(err) || kubeclient.IsUnknownKind(err) }
