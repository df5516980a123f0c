package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/functions"
	"postern.dev/postern/functions/monitor"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/retry"
)

// longestShownValue cuts the values of a patch, so that each of its operations fits a line.
const longestShownValue = 80

func (c *cli) monitorCommand() *cobra.Command {
	var all bool
	command := &cobra.Command{
		Use:   "monitor",
		Short: "Follow a gateway's admission decisions as it makes them",
		Long: `Follow a gateway's admission decisions as it makes them, starting with its most recent ones.

Each replica knows only its own, so point --gateway at one, as kubectl port-forward does.
With -o json, each decision is a line of the decision log.`,
		Example: `  postern monitor --gateway http://127.0.0.1:8080
  postern monitor --gateway https://postern.example.com --all -o json`,
		Args: cobra.NoArgs,
		RunE: c.withRuntime(wire.Command, func(ctx context.Context, runtime *wire.Runtime, _ []string) error {
			if runtime.Process.Config.Gateway == "" {
				return fault.Invalid.Errorf("name the gateway to follow with --gateway")
			}
			caller, err := runtime.Caller(ctx, "monitor")
			if err != nil {
				return err
			}
			return c.follow(ctx, caller, all)
		}),
	}
	command.Flags().BoolVar(&all, "all", false, "show requests that were simply allowed, too")
	return settings(command, "client")
}

// follow prints decisions until ctx ends. It outlasts a gateway's restart, but not a first call that fails.
func (c *cli) follow(ctx context.Context, caller functions.Caller, all bool) error {
	var (
		query     url.Values // nil until the first answer
		lastShown time.Time
		lost      bool
	)
	for {
		page, err := call[admission.Page](ctx, caller, http.MethodGet, monitor.Path, functions.Request{Query: query})
		switch {
		case ctx.Err() != nil:
			return nil
		case fault.KindOf(err) == fault.NotFound:
			return fault.Unavailable.Errorf(
				"this gateway has no decisions to follow: it must serve monitor with mutate or validate, and not on Lambda")
		case query != nil && isTransient(err):
			if !lost {
				c.note("%v; trying again", err)
			}
			lost = true
			query.Set("after", "0")           // the cursor may be that of a process that is gone
			_ = retry.Pause(ctx, time.Second) // the next call sees whether ctx has ended
			continue
		case err != nil:
			return err
		}

		if query == nil || lost {
			c.progress.end()
			c.note("Following decisions. Ctrl-C stops.")
		}
		if lost {
			page.Decisions = slices.DeleteFunc(page.Decisions, func(d *admission.Decision) bool { return !d.Time.After(lastShown) })
		}
		if count := len(page.Decisions); count > 0 {
			lastShown = page.Decisions[count-1].Time
		}
		lost = false
		query = url.Values{"after": {strconv.FormatUint(page.Next, 10)}}
		if err := c.showDecisions(page, all); err != nil {
			return err
		}
	}
}

func (c *cli) showDecisions(page admission.Page, all bool) error {
	if page.Missed > 0 {
		c.note("%d decisions came too fast to follow.", page.Missed)
	}
	for _, decision := range page.Decisions {
		if !all && decision.Verdict() == "allowed" && len(decision.Excused) == 0 {
			continue
		}
		c.printed = true
		var err error
		if c.output == "json" {
			err = json.NewEncoder(c.Stdout).Encode(decision)
		} else {
			_, err = io.WriteString(c.Stdout, decisionText(decision))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func decisionText(d *admission.Decision) string {
	headline := fmt.Sprintf("%s  %-7s  %s %s %s", d.Time.Local().Format(time.TimeOnly), strings.ToUpper(d.Verdict()),
		d.Operation, path.Join(d.Kind, d.Subresource), path.Join(d.Namespace, d.Name))
	if d.User != "" {
		headline += " by " + d.User
	}
	if d.Shadow {
		headline += " (shadow)"
	} else if d.DryRun {
		headline += " (dry run)"
	}

	lines := []string{headline}
	for _, finding := range d.Findings {
		lines = append(lines, fmt.Sprintf("%s: %s", finding.Action, finding))
	}
	for _, excuse := range d.Excused {
		lines = append(lines, fmt.Sprintf("excused: [%s] %s", excuse.Policy, excuse.Reason))
	}
	if len(d.Mutators) > 0 {
		lines = append(lines, "mutated by "+strings.Join(d.Mutators, ", "))
	}
	for _, step := range d.Patch {
		value := []rune(string(step.Value))
		if len(value) > longestShownValue {
			value = append(value[:longestShownValue], '…')
		}
		lines = append(lines, fmt.Sprintf("%s %s %s", step.Op, step.Path, string(value)))
	}

	for i, line := range lines { // with a newline in it, a message could pass for another decision
		lines[i] = printable(strings.TrimSpace(strings.ReplaceAll(line, "\n", " ")))
	}
	return strings.Join(lines, "\n          ") + "\n"
}
