package functions

import "reflect"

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
