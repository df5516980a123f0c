package functions

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"strings"

	"postern.dev/postern/internal/fault"
)

// ProblemContentType is the media type of every error.
const ProblemContentType = "application/problem+json"

// A problem's type is a URN, because the module's name is not an address that anyone serves.
const problemTypePrefix = "urn:postern:problem:"

// A Problem is an RFC 9457 document. An error's [fault.Details] stand beside these members.
type Problem struct {
	Type   string `json:"type" doc:"urn:postern:problem: and the class of failure"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail" doc:"The cause, for people"`
}

var statuses = map[fault.Kind]int{
	fault.Invalid:      http.StatusBadRequest,
	fault.Unauthorized: http.StatusUnauthorized,
	fault.Denied:       http.StatusForbidden,
	fault.NotFound:     http.StatusNotFound,
	fault.Conflict:     http.StatusConflict,
	fault.TooLarge:     http.StatusRequestEntityTooLarge,
	fault.Overloaded:   http.StatusTooManyRequests,
	fault.Unavailable:  http.StatusServiceUnavailable,
	fault.Timeout:      http.StatusGatewayTimeout,
}

// StatusOf is the HTTP status of a kind of failure.
func StatusOf(kind fault.Kind) int { return cmp.Or(statuses[kind], http.StatusInternalServerError) }

// ProblemResponse is the answer to a call that failed with err.
func ProblemResponse(err error) Response {
	return ProblemResponseWithStatus(err, StatusOf(fault.KindOf(err)))
}

// ProblemResponseWithStatus is for the statuses that only HTTP itself has a use for, such as 405.
func ProblemResponseWithStatus(err error, status int) Response {
	kind := fault.KindOf(err)
	standard := fault.Details{
		"type": problemTypePrefix + string(kind), "title": http.StatusText(status), "status": status, "detail": err.Error(),
	}
	members := fault.Details{}
	maps.Copy(members, fault.DetailsOf(err))
	maps.Copy(members, standard)
	body, encodeErr := json.Marshal(members)
	if encodeErr != nil {
		body, _ = json.Marshal(standard) // strings and a number always encode
	}

	header := http.Header{"Content-Type": {ProblemContentType}}
	if kind == fault.Overloaded {
		header.Set("Retry-After", "1")
	}
	return Response{Status: status, Header: header, Body: append(body, '\n')}
}

// Err is nil for a success, and otherwise the error that a problem document was made from.
func (r Response) Err() error {
	if r.Status < http.StatusMultipleChoices {
		return nil
	}

	var problem Problem
	var details fault.Details
	parseErr := errors.Join(json.Unmarshal(r.Body, &problem), json.Unmarshal(r.Body, &details))
	kind, ours := strings.CutPrefix(problem.Type, problemTypePrefix)
	if parseErr != nil || !ours {
		text := strings.Join(strings.Fields(string(r.Body)), " ")
		return fault.Unavailable.Errorf("the gateway answered %d %s: %.200q", r.Status, http.StatusText(r.Status), text)
	}
	for _, name := range []string{"type", "title", "status", "detail"} {
		delete(details, name)
	}
	return fault.WithDetails(fault.Kind(kind).Errorf("%s", cmp.Or(problem.Detail, problem.Title)), details)
}
