package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/runs"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/internal/runner"
)

const jobPollInterval = 500 * time.Millisecond

func (c *cli) runCommand() *cobra.Command {
	return parent(&cobra.Command{
		Use:   "run",
		Short: "Send jobs to a run's own pod, ask about them, and release it",
		Long: `Send jobs to a run's own pod, ask about them, and release it. A run is a name of your choice, such as a build's.

A run's first job makes its pod, from one of the runners in postern.yaml.`,
		Example: `  postern run submit build-7 --job count --kind words -f job.json --wait
  postern run status build-7 count
  postern run release build-7`,
	}, c.runSubmitCommand(), c.runStatusCommand(), c.runReleaseCommand())
}

func (c *cli) runStatusCommand() *cobra.Command {
	var wait bool
	command := &cobra.Command{
		Use:     "status RUN JOB",
		Short:   "Show a job; the exit code is 1 if it has failed",
		Example: "  postern run status build-7 count --wait -o json",
		Args:    cobra.ExactArgs(2),
		PreRunE: checkRunIDs,
		RunE: func(command *cobra.Command, args []string) error {
			caller, err := c.caller(command, "runs")
			if err != nil {
				return err
			}
			return c.followJob(command.Context(), caller, args[0], args[1], nil, wait)
		},
	}
	command.Flags().BoolVar(&wait, "wait", false, "wait until the job has ended")
	return settings(command, "cluster", "client")
}

func (c *cli) runReleaseCommand() *cobra.Command {
	return settings(&cobra.Command{
		Use:     "release RUN",
		Short:   "Delete a run's pod, if it has one",
		Example: "  postern run release build-7",
		Args:    cobra.ExactArgs(1),
		PreRunE: checkRunIDs,
		RunE: func(command *cobra.Command, args []string) error {
			request := functions.Request{Params: map[string]string{"run": args[0]}}
			_, err := callAndShow(c, command, route{"runs", http.MethodDelete, runs.RunPath}, request, func(released runs.Released) string {
				if released.Existed {
					return "Run " + args[0] + " is released.\n"
				}
				return "Run " + args[0] + " has no pod.\n"
			})
			return err
		},
	}, "cluster", "client")
}

// checkRunIDs checks RUN and JOB here too, because a gateway would take an empty one for another route.
func checkRunIDs(_ *cobra.Command, args []string) error {
	if len(args) > 1 {
		return cmp.Or(runner.CheckID("job", args[1]), runner.CheckID("run", args[0]))
	}
	return runner.CheckID("run", args[0])
}

// followJob prints a job, after waiting for its end if asked to. It starts from the answer in hand, if there is one.
func (c *cli) followJob(ctx context.Context, caller functions.Caller, run, id string, answer json.RawMessage, wait bool) (err error) {
	request := functions.Request{Params: map[string]string{"run": run, "job": id}}
	var noted runner.Status
	for {
		if answer == nil {
			if answer, err = call[json.RawMessage](ctx, caller, http.MethodGet, runs.JobPath, request); err != nil {
				return err
			}
		}

		var job runner.Job
		_ = json.Unmarshal(answer, &job) // a runner's other shapes are printed as they are
		switch {
		case !wait, job.Status == runner.Succeeded, job.Status == runner.Failed:
			return cmp.Or(c.showJob(answer), failedIf(job.Status == runner.Failed))
		case job.Status != runner.Pending && job.Status != runner.Running:
			return fault.Unavailable.Errorf(
				"cannot wait: the runner gives the status %.80q, not pending, running, succeeded or failed", job.Status)
		case job.Status != noted:
			noted = job.Status
			c.note("job %s is %s", id, noted)
			c.progress.show("waiting while job %s is %s", id, noted)
		}
		if err := retry.Pause(ctx, jobPollInterval); err != nil {
			return err
		}
		answer = nil
	}
}

func (c *cli) showJob(answer json.RawMessage) error {
	// The YAML is made from a value, because a YAML parser would refuse some of JSON's escapes, such as those of an emoji.
	var job any
	decoder := json.NewDecoder(bytes.NewReader(answer))
	decoder.UseNumber()
	if err := decoder.Decode(&job); err != nil {
		return fault.Unavailable.Errorf("the answer is not a job; check --gateway: %w", err)
	}
	text, err := document.Marshal(job)
	if err != nil {
		return err
	}
	return show(c, answer, string(text))
}
