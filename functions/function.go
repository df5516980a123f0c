// Package functions is the contract between Postern's stateless functions and
// whatever calls them: Echo, Lambda or the CLI. It knows none of those. Start at
// [Handler] and [Route]; each package below this one is a function.
//
// It is not part of the Go API that Postern promises to keep.
package functions

import (
	"context"
	"net/http"
	"net/url"
	"reflect"
	"time"

	"postern.dev/postern/internal/identity/caller"
)

// A Handler answers one call, and does no work after it returns. Its errors
// come from package fault; the caller turns them into problem documents.
type Handler func(context.Context, Request) (Response, error)

// A Request is a call that has passed its route's auth and limits.
type Request struct {
	// Params holds the unescaped values of the path's {names}.
	Params map[string]string
	Query  url.Values
	Header http.Header
	// Body is the handler's to keep, except on a [Webhook] route, where the next call reuses its memory.
	Body []byte
}

// A Response is a whole answer. The status defaults to 200, and the content type to JSON.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// A Function is what --functions turns on and off.
type Function struct {
	Name   string
	Routes []Route
}

// Auth is who may call a route. The zero value is the strictest.
type Auth int

const (
	// APIToken wants a bearer token: the API token or an issuer's. It refuses everyone when neither is configured.
	APIToken Auth = iota
	// Webhook wants a client certificate or the webhook secret as one more path
	// segment; with neither configured, a listener on loopback. These routes have
	// their own share of the gateway, and take their deadline from ?timeout=.
	Webhook
	// Open leaves the check, such as a forge's signature, to the handler.
	Open
)

// A Route is one method and path of a function.
type Route struct {
	Method string
	// Path names its parameters in braces, as in /v1/environments/{id}.
	Path string
	Auth Auth
	// Role is the least that a caller needs, in the repository of whatever the call touches. Unless set, it is admin.
	// The gateway checks it for [APIToken]; the handler of an [Open] route does so itself.
	Role caller.Role
	// Audited gives a GET an audit line, as every other method has.
	Audited bool
	Handle  Handler
	// ErrorPage, if set, replaces the problem document of a call that fails or is refused, for a route that people open.
	ErrorPage func(error) Response

	// MaxBody is in bytes. The default is 1 MiB.
	MaxBody int64
	// Memory estimates the bytes that answering a body takes, so that the calls in flight can be held to a budget.
	// The default, three times its length, suits JSON that is decoded into a struct.
	Memory func(body []byte) int64
	// Timeout overrides the gateway's deadline for a call.
	Timeout time.Duration

	Doc Doc
}

// A Doc describes a route for /openapi.json.
type Doc struct {
	Summary string
	// Query maps each query parameter to its meaning.
	Query map[string]string
	// Request and Response are the types of the JSON bodies, or nil. Their fields may have doc tags.
	Request, Response reflect.Type
	// Statuses are the route's successful statuses. The default is 200.
	Statuses []int
}

// A Table is every function of one process.
type Table []Function
