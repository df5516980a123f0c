// Package lambda turns AWS Lambda's events into calls of an http.Handler, and
// its answers back. It knows no routes. Start at [Handler.Invoke].
//
// It is not part of the Go API that Postern promises to keep.
package lambda

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"postern.dev/postern/functions"
	"postern.dev/postern/gateway"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/retry"
)

// The function stops this long before Lambda would kill it, to have time to answer.
const deadlineMargin = 500 * time.Millisecond

// A Handler answers Lambda's invocations.
type Handler struct {
	// HTTP takes Function URL, API Gateway and ALB events.
	HTTP http.Handler
	// Scheduled takes EventBridge's scheduled events. It returns JSON.
	Scheduled func(context.Context) ([]byte, error)
}

// envelope is enough of any event to tell which kind it is.
type envelope struct {
	Version        string `json:"version"`
	HTTPMethod     string `json:"httpMethod"`
	DetailType     string `json:"detail-type"`
	RequestContext struct {
		HTTP *struct{} `json:"http"`
		ELB  *struct{} `json:"elb"`
	} `json:"requestContext"`
}

var errUnknownEvent = errors.New("the event is not from a Function URL, API Gateway, an ALB or a schedule")

// Invoke answers one event. Nothing runs after it returns, for Lambda freezes the process.
func (h Handler) Invoke(ctx context.Context, payload []byte) ([]byte, error) {
	ctx, cancel := retry.WithReserve(ctx, deadlineMargin)
	defer cancel()

	var event envelope
	if err := json.Unmarshal(payload, &event); err != nil {
		return nil, errUnknownEvent // the parser's error could quote a secret
	}

	var parse func([]byte) (httpEvent, error)
	switch {
	case event.RequestContext.ELB != nil:
		parse = parseALB
	case event.Version == "2.0" && event.RequestContext.HTTP != nil:
		parse = parseV2
	case event.HTTPMethod != "":
		parse = parseV1
	case event.DetailType == "Scheduled Event" && h.Scheduled != nil:
		return h.Scheduled(ctx)
	default:
		return nil, errUnknownEvent
	}

	call, err := parse(payload)
	if err != nil {
		return nil, fmt.Errorf("read the event: %w", err)
	}
	return h.serve(ctx, call)
}

func (h Handler) serve(ctx context.Context, call httpEvent) ([]byte, error) {
	request, err := call.request(ctx)
	if err != nil {
		return call.reply(functions.ProblemResponse(err))
	}
	reply, err := call.reply(gateway.Record(h.HTTP, request))
	if len(reply) > call.maxReply { // AWS would turn it into a bare 502
		err := fault.Internal.Errorf("the answer is %d bytes, and this way into Lambda carries %d; ask for less", len(reply), call.maxReply)
		return call.reply(functions.ProblemResponse(err))
	}
	return reply, err
}
