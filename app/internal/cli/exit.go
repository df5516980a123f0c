package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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
	if meant := flagMeant(command, err); meant != "" {
		err = fmt.Errorf("%w; did you mean --%s?", err, meant)
	}
	if command.Use != command.Name() {
		err = fmt.Errorf("%w\nUsage: %s", err, command.UseLine())
	}
	return fault.Invalid.Errorf("%w\nSee '%s --help'.", err, command.CommandPath())
}

// flagMeant gives the flag that is spelt most like the unknown one of an error, or "" if none is close.
func flagMeant(command *cobra.Command, err error) (meant string) {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return ""
	}
	written := unknown.GetSpecifiedName()
	tooFar := len(written)/2 + 1
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if distance := levenshtein.ComputeDistance(written, flag.Name); distance < tooFar && !flag.Hidden {
			meant, tooFar = flag.Name, distance
		}
	})
	return meant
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
