package forge

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"postern.dev/postern/internal/document/clip"
)

const (
	maxErrorBytes   = 16 << 10
	maxMessageRunes = 200
)

// A refusedError is a forge's answer that is not a success.
type refusedError struct {
	status  int
	message string
}

// readRefusal keeps only the message of a JSON answer: a proxy's page may echo the request.
func readRefusal(response *http.Response) *refusedError {
	var body struct{ Message, Error json.RawMessage }
	_ = json.NewDecoder(io.LimitReader(response.Body, maxErrorBytes)).Decode(&body) // the status says enough
	message := strings.Join(strings.Fields(strings.Trim(string(body.Message)+string(body.Error), `"`)), " ")
	return &refusedError{status: response.StatusCode, message: clip.Runes(message, maxMessageRunes)}
}

func (e *refusedError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("it answered %d %s: %s", e.status, http.StatusText(e.status), e.message), ": ")
}

func refusedWith(err error, status int) bool {
	refused, ok := errors.AsType[*refusedError](err)
	return ok && refused.status == status
}

// IsNotFound reports whether the forge answered 404. Forges answer that for whatever
// the token may not see too, so it is never proof that something is gone.
func IsNotFound(err error) bool { return refusedWith(err, http.StatusNotFound) }

// IsForbidden reports whether the forge answered 403, other than for a rate limit.
func IsForbidden(err error) bool { return refusedWith(err, http.StatusForbidden) }
