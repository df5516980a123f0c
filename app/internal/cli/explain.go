package cli

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/admission/replay"
	"postern.dev/postern/internal/admission/report"
	"postern.dev/postern/internal/fault"
)

func addExplainFlags(command *cobra.Command, options *admission.ExplainOptions) {
	command.Flags().StringArrayVar(&options.Policies, "explain-policy", nil, "explain only the policies whose name fits this `GLOB`")
	command.Flags().BoolVar(&options.Print, "print", false, "explain, with what Rego prints")
	command.Flags().BoolVar(&options.Trace, "trace", false, "explain, with OPA's trace")
}

func asksToExplain(options admission.ExplainOptions) bool {
	return options.Print || options.Trace || len(options.Policies) > 0
}

// checkExplained refuses a name that fits no policy, whose empty explanation would look like an answer.
func checkExplained(ctx context.Context, evaluator *admission.Evaluator, options admission.ExplainOptions) error {
	var names []string
	for _, policy := range evaluator.Policies(ctx).Policies {
		names = append(names, policy.Name)
	}
	for _, binding := range evaluator.Bindings(ctx) {
		names = append(names, binding.Name)
	}
	for _, glob := range options.Policies {
		if !slices.ContainsFunc(names, func(name string) bool { return match.Glob(glob, name) }) {
			return fault.Invalid.Errorf("--explain-policy: no policy that is loaded is named %s", glob)
		}
	}
	return nil
}

// explainLogged explains the decisions that have a uid.
func (c *cli) explainLogged(ctx context.Context, evaluator *admission.Evaluator, logs []string, flags replayFlags) error {
	if err := checkExplained(ctx, evaluator, flags.explain); err != nil {
		return err
	}
	var all []replay.Explained
	err := c.eachLog(logs, func(name string, log io.Reader) error {
		found, err := replay.Explain(ctx, evaluator, name, log, flags.uid, flags.explain)
		all = append(all, found...)
		return err
	})
	if err != nil {
		return err
	}
	if len(all) == 0 {
		return fault.Invalid.Errorf("no decision in %s has the uid %q", strings.Join(logs, ", "), flags.uid)
	}

	texts := make([]string, len(all))
	for i, explained := range all {
		texts[i] = explainedText(explained)
	}
	return show(c, map[string][]replay.Explained{"decisions": all}, paragraphs(texts...))
}

func explainedText(explained replay.Explained) string {
	logged, again := explained.Logged, explained.Again
	object := oneLine(path.Join(logged.Kind, logged.Namespace, logged.Name))
	text := fmt.Sprintf("%s:%d: %s: %s %s\n", explained.File, explained.Line, logged.Verdict(), logged.Operation, object)
	if logged.Revision != again.Revision {
		text += fmt.Sprintf("  (it was judged by revision %s of the policies, and these are %s)\n", logged.Revision, again.Revision)
	}
	if logged.Verdict() != again.Verdict() {
		text += fmt.Sprintf("  (it would now be %s)\n", again.Verdict())
	}
	return text + indent("  ", report.ExplanationLines(explained.Explanations)...)
}
