package cli

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/provision"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview"
)

const (
	firstPause   = 200 * time.Millisecond
	longestPause = 2 * time.Second
	// outagePatience is how long a wait outlasts a gateway or an apiserver that is restarting.
	outagePatience = 30 * time.Second
)

type waitOptions struct {
	enabled bool
	timeout time.Duration
}

func (o *waitOptions) addFlags(command *cobra.Command, usage string) {
	command.Flags().BoolVar(&o.enabled, "wait", false, usage)
	command.Flags().DurationVar(&o.timeout, "timeout", 30*time.Minute, "with --wait, give up after this `DURATION`; the work itself goes on")
}

// conclude waits for the goal if it was asked to, prints the environment, and fails if the goal is out of reach.
func (c *cli) conclude(ctx context.Context, caller functions.Caller, e preview.Environment, wait waitOptions, goal preview.Status) error {
	onTheWay := map[preview.Status]preview.Status{preview.Ready: preview.Provisioning, preview.TornDown: preview.Deleting}[goal]
	if wait.enabled {
		var err error
		if e, err = c.waitWhile(ctx, caller, e, onTheWay, time.Now().Add(wait.timeout)); err != nil {
			return err
		}
	}
	if err := c.showEnvironment(e); err != nil {
		return err
	}
	switch {
	case e.Status == goal, e.Status == onTheWay && !wait.enabled:
		return nil
	case e.Status == onTheWay:
		c.note("postern: %s is still %s after %s", e.ID, e.Status, wait.timeout)
	}
	return errFailed
}

// waitWhile resumes an environment for as long as it has the given status, and notes each change.
func (c *cli) waitWhile(ctx context.Context, caller functions.Caller, e preview.Environment, while preview.Status, giveUp time.Time) (preview.Environment, error) {
	started, answered, noted := time.Now(), time.Now(), ""
	for pause := firstPause; e.Status == while && time.Now().Before(giveUp); pause = min(pause*3/2, longestPause) {
		if line := progressOf(e); line != noted {
			c.note("%4ds  %s", int(time.Since(started).Seconds()), line)
			noted, pause = line, firstPause
		}
		select {
		case <-time.After(min(pause, time.Until(giveUp))):
		case <-ctx.Done():
			return e, ctx.Err()
		}
		next, err := call[preview.Environment](ctx, caller, http.MethodPost, provision.ResumePath, about(e.ID))
		switch kind := fault.KindOf(err); {
		case err == nil:
			next.Rewrites, next.Findings = e.Rewrites, e.Findings
			e, answered = next, time.Now()
		case kind != fault.Unavailable && kind != fault.Overloaded && kind != fault.Timeout, time.Since(answered) > outagePatience:
			return e, err
		}
	}
	return e, nil
}

func progressOf(e preview.Environment) string {
	reason := strings.Join(strings.Fields(e.Reason), " ")
	if e.Status != preview.Provisioning {
		return reason
	}
	ready := 0
	for _, object := range e.Objects {
		if object.Status == preview.Ready {
			ready++
		}
	}
	return fmt.Sprintf("%d/%d ready  %s", ready, len(e.Objects), reason)
}
