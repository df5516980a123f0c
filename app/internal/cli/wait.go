package cli

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/provision"
	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/internal/preview"
)

const (
	firstPause   = 200 * time.Millisecond
	longestPause = 2 * time.Second
	// longestOutage is how long a wait outlasts a gateway or an apiserver that is restarting.
	longestOutage = 30 * time.Second
)

type waitOptions struct {
	enabled bool
	timeout time.Duration
}

func (o *waitOptions) addFlags(command *cobra.Command, usage string) {
	command.Flags().BoolVar(&o.enabled, "wait", false, usage)
	command.Flags().DurationVar(&o.timeout, "timeout", 30*time.Minute, "with --wait, give up after this `DURATION`; the work itself goes on")
}

// waitAndShow waits for the goal if it was asked to, prints the environment, and fails if the goal is out of reach.
func (c *cli) waitAndShow(ctx context.Context, caller functions.Caller, e preview.Environment, o waitOptions, goal preview.Status) error {
	underWay := preview.Provisioning
	if goal == preview.TornDown {
		underWay = preview.Deleting
	}
	if o.enabled && e.Status == underWay {
		if err := c.awaitChange(ctx, caller, &e, o.timeout); err != nil {
			return err
		}
	}
	if err := show(c, e, environmentText(e)); err != nil {
		return err
	}

	switch {
	case e.Status == goal, e.Status == underWay && !o.enabled:
		return nil
	case e.Status == underWay:
		c.note("postern: %s is still %s after %s", e.ID, e.Status, o.timeout)
	}
	if o.enabled && goal == preview.Ready {
		c.noteFailingLogs(ctx, caller, e.ID)
	}
	return errFailed
}

// awaitChange resumes an environment, and keeps e up to date, until its status changes or the time is up.
func (c *cli) awaitChange(ctx context.Context, caller functions.Caller, e *preview.Environment, timeout time.Duration) error {
	status, started := e.Status, time.Now()
	lastAnswer, lastProgress := started, ""
	c.progress.show("waiting while %s is %s", e.ID, status)
	for interval := firstPause; e.Status == status && time.Since(started) < timeout; interval = min(interval*3/2, longestPause) {
		if progress := progressOf(*e); progress != lastProgress {
			c.note("%4ds  %s", int(time.Since(started).Seconds()), progress)
			lastProgress = progress
			interval = firstPause
		}
		if err := retry.Pause(ctx, min(interval, timeout-time.Since(started))); err != nil {
			return err
		}

		next, err := call[preview.Environment](ctx, caller, http.MethodPost, provision.ResumePath, byID(e.ID))
		switch {
		case err == nil:
			next.Rewrites, next.Findings = e.Rewrites, e.Findings // only the first answer has these
			*e = next
			lastAnswer = time.Now()
		case !isTransient(err), time.Since(lastAnswer) > longestOutage:
			return err
		}
	}
	return nil
}

func progressOf(e preview.Environment) string {
	reason := oneLine(e.Reason)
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
