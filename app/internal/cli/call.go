package cli

import (
	"context"
	"encoding/json"

	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
)

// caller reaches the named functions, in this process or at --gateway.
func (c *cli) caller(command *cobra.Command, names ...string) (functions.Caller, error) {
	runtime, err := c.runtime(command, wire.Command)
	if err != nil {
		return nil, err
	}
	return runtime.Caller(command.Context(), names...)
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
