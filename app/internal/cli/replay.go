package cli

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/replay"
)

func (c *cli) replayCommand() *cobra.Command {
	return withPolicies(settings(&cobra.Command{
		Use:   "replay LOG... --policies NEW",
		Short: "List the logged verdicts that other policies would flip",
		Long: `Judge the reviews in a decision log again, and list those whose verdict would differ. A LOG of - is standard input.

The gateway must have run with --decision-log-inputs, and with --decision-log-all to see what would be newly denied.
Policies that read namespaces or inventory read the cluster as it is now. The exit code is 1 if any verdict flips.`,
		Example: `  postern serve --decision-log decisions.jsonl --decision-log-inputs --decision-log-all
  postern replay decisions.jsonl --policies builtin:restricted
  kubectl logs -n postern-system deploy/postern | postern replay - --policies policies/`,
		Args: cobra.MinimumNArgs(1),
		RunE: c.withRuntime(wire.Command, c.replay),
	}, "kubeconfig", "context"))
}

func (c *cli) replay(ctx context.Context, runtime *wire.Runtime, logs []string) error {
	loaded := runtime.Process.Config
	loaded.Shadow = true // so that no capability has side effects
	loaded.InventoryMaxAge.Duration = cmp.Or(loaded.InventoryMaxAge.Duration, time.Minute)
	evaluator, err := runtime.Admission.Evaluator(ctx)
	if err != nil {
		return err
	}

	report := replay.Report{Flips: []replay.Flip{}}
	for _, name := range logs {
		if err := c.replayLog(ctx, &report, evaluator, name); err != nil {
			return err
		}
	}

	for _, position := range report.Damaged {
		c.note("%s: skipped a line that is not a whole decision", position)
	}
	if err := report.Err(); err != nil {
		return err
	}
	if report.WithoutInput > 0 {
		c.note("Skipped %d decisions that were logged without their input.", report.WithoutInput)
	}
	if report.Allowed == 0 {
		c.note("No review in the log was simply allowed. Unless the gateway ran with --decision-log-all, new denials are missing here.")
	}
	return cmp.Or(show(c, report, flipsText(report)), failedIf(len(report.Flips) > 0))
}

func (c *cli) replayLog(ctx context.Context, report *replay.Report, evaluator *admission.Evaluator, name string) error {
	log, err := c.open(name)
	if err != nil {
		return err
	}
	defer log.Close()

	if name == "-" {
		name = "(standard input)"
	}
	return report.Add(ctx, evaluator, name, log)
}

func flipsText(report replay.Report) string {
	var text strings.Builder
	for _, flip := range report.Flips {
		object := path.Join(flip.Kind, flip.Namespace, flip.Name)
		fmt.Fprintf(&text, "%s:%d: %s -> %s: %s %s\n", flip.File, flip.Line, flip.Before.Verdict, flip.After.Verdict, flip.Operation, object)
		before, after := reasons(flip.Before), reasons(flip.After)
		text.WriteString(indent("    - ", without(before, after)...))
		text.WriteString(indent("    + ", without(after, before)...))
		if flip.Masked {
			text.WriteString("    (the Secret's values are masked in the log)\n")
		}
	}
	return paragraphs(text.String(), fmt.Sprintf("%d replayed, %d flipped\n", report.Replayed, len(report.Flips)))
}

func reasons(verdict replay.Outcome) []string {
	var lines []string
	for _, finding := range verdict.Findings {
		lines = append(lines, fmt.Sprintf("%s: %s", finding.Action, finding))
	}
	for _, operation := range verdict.Patch {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %s %s", operation.Op, operation.Path, operation.Value)))
	}
	return lines
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}
