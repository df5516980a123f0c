package cli

import (
	"context"
	"encoding/json"

	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
)

// A route is where a function is called.
type route struct{ function, method, path string }

// caller reaches the named functions, in this process or at --gateway.
func (c *cli) caller(command *cobra.Command, names ...string) (functions.Caller, error) {
	runtime, err := c.runtime(command.Flags(), wire.Command)
	if err != nil {
		return nil, err
	}
	return runtime.Caller(command.Context(), names...)
}

// callAndShow is the whole of a command that makes one call and prints the answer.
func callAndShow[T any](c *cli, command *cobra.Command, to route, request functions.Request, text func(T) string) (answer T, err error) {
	caller, err := c.caller(command, to.function)
	if err != nil {
		return answer, err
	}
	if answer, err = call[T](command.Context(), caller, to.method, to.path, request); err != nil {
		return answer, err
	}
	return answer, show(c, answer, text(answer))
}

// call makes one call and reads its answer.
func call[T any](ctx context.Context, caller functions.Caller, method, path string, request functions.Request) (T, error) {
	var answer T
	response, err := caller.Call(ctx, method, path, request)
	if err == nil && json.Unmarshal(response.Body, &answer) != nil {
		err = fault.Unavailable.Errorf("the answer to %s %s is not Postern's; check --gateway", method, path)
	}
	return answer, err
}

// isTransient reports whether the same call may succeed later, as when a gateway restarts.
func isTransient(err error) bool {
	kind := fault.KindOf(err)
	return kind == fault.Unavailable || kind == fault.Overloaded || kind == fault.Timeout
}
