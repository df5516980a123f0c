package kubeclient

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/fault"
)

const (
	maxErrorBody   = 1 << 20
	maxErrorQuoted = 200
)

// ErrorFrom is nil for a 2xx. For any other answer it reads the body and gives
// the apiserver's Status, or one made from the HTTP code when the body is
// something else, such as a load balancer's page.
func ErrorFrom(response *http.Response) error {
	if response.StatusCode/100 == 2 {
		return nil
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBody)) // the code is worth reporting even with half a body
	if status, ok := decodeStatus(body); ok {
		if status.Code == 0 {
			status.Code = int32(response.StatusCode)
		}
		if status.Message == "Unauthorized" { // which says neither who refused nor what
			status.Message = "Unauthorized: the apiserver does not accept the credentials"
		}
		return &apierrors.StatusError{ErrStatus: status}
	}
	pause, _ := retryAfter(response)
	refusal := apierrors.NewGenericServerResponse(response.StatusCode, "", schema.GroupResource{}, "", "", int(pause/time.Second), false)
	refusal.ErrStatus.Message = "the apiserver answered " + response.Status
	if text := strings.Join(strings.Fields(string(body)), " "); text != "" {
		refusal.ErrStatus.Message += fmt.Sprintf(": %.*q", maxErrorQuoted, text)
	}
	return refusal
}

func decodeStatus(body []byte) (status metav1.Status, ok bool) {
	if !isProtobuf(body) {
		err := json.Unmarshal(body, &status)
		return status, err == nil && status.Kind == "Status"
	}
	kind, message, err := openProtobuf(body)
	if err == nil {
		err = status.Unmarshal(message)
	}
	status.APIVersion, status.Kind = "v1", kind
	return status, err == nil && kind == "Status"
}

type unreachableError struct {
	server string
	cause  error
}

func (e *unreachableError) Error() string {
	return fmt.Sprintf("%v at %s: %v", fault.ErrUnreachable, e.server, e.cause)
}

func (e *unreachableError) Is(target error) bool { return target == fault.ErrUnreachable }

func (e *unreachableError) Unwrap() error { return e.cause }

func (c *Client) unreachable(cause error) error {
	return &unreachableError{server: c.config.Server, cause: cause}
}

// IsUnreachable reports whether a call ended without an answer. A write that
// ends so may or may not have happened.
func IsUnreachable(err error) bool { return errors.Is(err, fault.ErrUnreachable) }

var errUnknownKind = errors.New("the cluster has no kind")

func unknownKind(kind schema.GroupVersionKind) error {
	return fmt.Errorf("%w %s in %s", errUnknownKind, kind.Kind, kind.GroupVersion())
}

// IsUnknownKind reports whether [Client.Resolve] found that the cluster does not serve a kind.
func IsUnknownKind(err error) bool { return errors.Is(err, errUnknownKind) }
