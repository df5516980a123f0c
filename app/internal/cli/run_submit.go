package cli

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/spf13/cobra"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/runs"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/internal/runner"
)

func (c *cli) runSubmitCommand() *cobra.Command {
	var (
		file  string
		given runner.Submission
		wait  bool
	)
	command := &cobra.Command{
		Use:   "submit RUN",
		Short: "Send a job to a run's pod, making the pod if need be",
		Long: `Send a job to a run's pod, making the pod if need be.

The job is the file's object, with the flags' values laid over it. Repeating the command is safe.`,
		Example: `  postern run submit build-7 --job count --kind words -f job.json --wait
  echo '{"jobId": "count", "text": "one two"}' | postern run submit build-7 -f -`,
		Args:    cobra.ExactArgs(1),
		PreRunE: checkRunIDs,
		RunE: func(command *cobra.Command, args []string) error {
			job, err := c.readJob(file)
			if err != nil {
				return err
			}
			for field, value := range map[string]string{"jobId": given.JobID, "kind": given.Kind, "runner": given.Runner} {
				if value != "" {
					job[field] = value
				}
			}

			caller, err := c.caller(command, "runs")
			if err != nil {
				return err
			}
			answer, err := c.deliverJob(command.Context(), caller, args[0], job)
			if err != nil {
				return err
			}
			id, _ := job["jobId"].(string) // the function has checked it
			return c.followJob(command.Context(), caller, args[0], id, answer, wait)
		},
	}
	flags := command.Flags()
	flags.StringVarP(&file, "file", "f", "", "a JSON or YAML `FILE` with the job, or - for standard input")
	flags.StringVar(&given.JobID, "job", "", "the job's `ID`, unique within the run")
	flags.StringVar(&given.Kind, "kind", "", "the job's `KIND`, for the runner")
	flags.StringVar(&given.Runner, "runner", "", "the `NAME` of the runner that makes the pod; unless set, default")
	flags.BoolVar(&wait, "wait", false, "wait until the job has ended, and exit with 1 if it failed")
	return settings(command, "cluster", "client")
}

func (c *cli) readJob(file string) (map[string]any, error) {
	if file == "" {
		return map[string]any{}, nil
	}
	name, data, err := c.readInput(file, runs.MaxJob)
	if err != nil {
		return nil, err
	}
	if len(data) > runs.MaxJob {
		return nil, fault.TooLarge.Errorf("%s: a job is limited to %d MiB", name, runs.MaxJob>>20)
	}
	documents, err := document.ParseYAML12(name, data)
	if err != nil {
		return nil, err
	}
	if len(documents) == 1 {
		if job, ok := documents[0].Value.(map[string]any); ok {
			return job, nil
		}
	}
	return nil, fault.Invalid.Errorf("%s: it must hold exactly one object", name)
}

// deliverJob repeats the call while the pod starts. The runner's start timeout ends that.
func (c *cli) deliverJob(ctx context.Context, caller functions.Caller, run string, job map[string]any) (json.RawMessage, error) {
	body, err := json.Marshal(job)
	if err != nil {
		return nil, fault.Invalid.Errorf("the job: %w", err)
	}
	request := functions.Request{Params: map[string]string{"run": run}, Body: body}
	for {
		response, err := caller.Call(ctx, http.MethodPost, runs.JobsPath, request)
		if err != nil || response.Status != http.StatusAccepted {
			return response.Body, err
		}
		var pending runner.Job
		if json.Unmarshal(response.Body, &pending) == nil {
			c.note("waiting for the run's pod: %s", pending.Reason)
		}
		if err := retry.Pause(ctx, jobPollInterval); err != nil {
			return nil, err
		}
	}
}
