package gateway

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"postern.dev/postern/functions"
)

// Record runs a handler with no connection, and gives its whole answer.
func Record(handler http.Handler, request *http.Request) functions.Response {
	w := &recorder{functions.Response{Header: http.Header{}}}
	handler.ServeHTTP(w, request)
	w.WriteHeader(http.StatusOK)
	if request.Method == http.MethodHead {
		w.answer.Body = nil
	}
	return w.answer
}

type recorder struct{ answer functions.Response }

func (r *recorder) Header() http.Header    { return r.answer.Header }
func (r *recorder) WriteHeader(status int) { r.answer.Status = cmp.Or(r.answer.Status, status) }

func (r *recorder) Write(data []byte) (int, error) {
	r.answer.Body = append(r.answer.Body, data...)
	return len(data), nil
}

// selfKey marks a call by its context, which nothing on the wire can set.
type selfKey struct{}

// CallSelf makes a call with no body for a timer or a schedule, which needs no token.
func (g *Gateway) CallSelf(ctx context.Context, method, path string) functions.Response {
	request := &http.Request{Method: method, URL: &url.URL{Path: path}, Header: http.Header{}, Body: http.NoBody}
	return Record(g, request.WithContext(context.WithValue(ctx, selfKey{}, true)))
}

func isSelf(request *http.Request) bool { return request.Context().Value(selfKey{}) != nil }
