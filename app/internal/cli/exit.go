package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
)

const (
	exitFine        = 0
	exitFailed      = 1
	exitBadInput    = 2
	exitCouldNotRun = 3
)

// errFailed ends a command with code 1 and no more words, once its result has said what was denied or failed.
var errFailed = errors.New("denied or failed")

func failedIf(failed bool) error {
	if failed {
		return errFailed
	}
	return nil
}

// usageError names the command's arguments, if it has any, since cobra's errors only count them.
func usageError(command *cobra.Command, err error) error {
	if command.Use != command.Name() {
		err = fmt.Errorf("%w\nUsage: %s", err, command.UseLine())
	}
	return fault.Invalid.Errorf("%w\nSee '%s --help'.", err, command.CommandPath())
}

// exit reports an error to people and, where JSON was asked for and none has been printed, to scripts.
func (c *cli) exit(ctx context.Context, err error) int {
	switch {
	case err == nil:
		return exitFine
	case errors.Is(err, errFailed):
		return exitFailed
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		err = fault.Unavailable.Errorf("interrupted")
	}
	c.note("postern: %v", err)
	if c.output == "json" && !c.printed {
		_, _ = c.Stdout.Write(functions.ProblemResponse(err).Body) // standard error has it too
	}
	switch fault.KindOf(err) {
	case fault.Denied, fault.Conflict, fault.NotFound:
		return exitFailed
	case fault.Invalid, fault.TooLarge:
		return exitBadInput
	default:
		return exitCouldNotRun
	}
}
