package functions

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"postern.dev/postern/internal/fault"
)

// A Caller reaches routes, in this process or in a gateway. The path is the
// route's own pattern, and a failure comes back as an error either way.
type Caller interface {
	Call(ctx context.Context, method, path string, request Request) (Response, error)
}

// Call runs a route here, with no auth and no limits.
func (t Table) Call(ctx context.Context, method, path string, request Request) (Response, error) {
	for _, function := range t {
		for _, route := range function.Routes {
			if route.Method != method || route.Path != path {
				continue
			}
			if request.Query == nil {
				request.Query = url.Values{}
			}
			response, err := route.Handle(ctx, request)
			if err != nil {
				return Response{}, err
			}
			response.Status = cmp.Or(response.Status, http.StatusOK)
			return response, nil
		}
	}
	return Response{}, fault.NotFound.Errorf("%s %s is not among the functions that are turned on", method, path)
}
