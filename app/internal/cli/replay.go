package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/replay"
	"postern.dev/postern/internal/fault"
)

type replayFlags struct {
	uid     string
	explain admission.ExplainOptions
}

func (c *cli) replayCommand() *cobra.Command {
	var flags replayFlags
	command := &cobra.Command{
		Use:   "replay LOG... --policies NEW",
		Short: "Try new policies on a decision log, and list the verdicts that would change",
		Long: `Judge the reviews in a decision log again, and list those whose verdict would differ. A LOG of - is standard input.

The gateway must have run with --decision-log-inputs, and with --decision-log-all to see what would be newly denied.
Policies that read namespaces or inventory read the cluster as it is now. The exit code is 1 if any verdict flips.`,
		Example: `  postern serve --decision-log decisions.jsonl --decision-log-inputs --decision-log-all
  postern replay decisions.jsonl --policies builtin:restricted
  postern replay decisions.jsonl --policies policies/ --explain 7b1e4c0a-52f1-4a8e-9d0e-3f6b1c2d4e5f
  kubectl logs -n postern-system deploy/postern | postern replay - --policies policies/`,
		Args: cobra.MinimumNArgs(1),
		RunE: c.withRuntime(wire.Command, func(ctx context.Context, runtime *wire.Runtime, logs []string) error {
			return c.replay(ctx, runtime, logs, flags)
		}),
	}
	command.Flags().StringVar(&flags.uid, "explain", "", "say why each policy did or did not act in the decision with this `UID`")
	addExplainFlags(command, &flags.explain)
	return withPolicies(settings(command, "kubeconfig", "context"))
}

func (c *cli) replay(ctx context.Context, runtime *wire.Runtime, logs []string, flags replayFlags) error {
	if flags.uid == "" && asksToExplain(flags.explain) {
		return fault.Invalid.Errorf("name the decision to explain with --explain UID")
	}
	loaded := runtime.Process.Config
	loaded.Shadow = true // so that no capability has side effects
	loaded.InventoryMaxAge.Duration = cmp.Or(loaded.InventoryMaxAge.Duration, time.Minute)
	evaluator, err := runtime.Admission.Evaluator(ctx)
	if err != nil {
		return err
	}
	if flags.uid != "" {
		return c.explainLogged(ctx, evaluator, logs, flags)
	}

	report := replay.Report{Flips: []replay.Flip{}}
	err = c.eachLog(logs, func(name string, log io.Reader) error {
		return report.Add(ctx, evaluator, name, notingReader{log, func() {
			c.progress.show("replaying %s: %d decisions, %d would change", name, report.Replayed, len(report.Flips))
		}})
	})
	if err != nil {
		return err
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

// A notingReader calls note after each read.
type notingReader struct {
	reader io.Reader
	note   func()
}

func (r notingReader) Read(buffer []byte) (int, error) {
	defer r.note()
	return r.reader.Read(buffer)
}

// eachLog has one log open at a time.
func (c *cli) eachLog(names []string, read func(name string, log io.Reader) error) error {
	for _, name := range names {
		log, err := c.open(name)
		if err != nil {
			return err
		}
		if name == "-" {
			name = "(standard input)"
		}
		if err := cmp.Or(read(name, log), log.Close()); err != nil {
			return err
		}
	}
	return nil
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
