package cli

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/infra"
	"postern.dev/postern/infra/installer"
)

// maxDeniedShown keeps the list to what a person will read. JSON has them all.
const maxDeniedShown = 20

// warnOfDenials names the running workloads that the install would deny. It only warns, so it never stops the install.
func (c *cli) warnOfDenials(
	ctx context.Context, runtime *wire.Runtime, in installer.Installer, spec *infra.Spec,
) []installer.DeniedWorkload {
	var denied []installer.DeniedWorkload
	evaluator, err := runtime.Admission.OfflineEvaluator(ctx)
	if err == nil {
		denied, err = in.DeniedWorkloads(ctx, spec, evaluator)
	}
	if len(denied) > 0 {
		c.noteDenied(denied)
	}
	if err != nil {
		c.note("warning: could not judge all the running workloads: %v", err)
	}
	return denied
}

func (c *cli) noteDenied(denied []installer.DeniedWorkload) {
	shown := denied[:min(len(denied), maxDeniedShown)]
	c.note("warning: the policies would deny these running workloads. Their pods stay, but could not be replaced.")
	namespaces := sets.New[string]()
	for _, workload := range shown {
		namespaces.Insert(workload.Namespace)
		c.note("  %s/%s/%s", workload.Kind, workload.Namespace, workload.Name)
		for _, finding := range workload.Findings {
			c.note("    %s", finding)
		}
	}
	if more := len(denied) - len(shown); more > 0 {
		c.note("  and %d more, which -o json lists", more)
	}

	c.note("To deny nothing yet, install with --shadow. To leave out their namespaces, add to ignoredNamespaces: %s",
		strings.Join(sets.List(namespaces), ", "))
	c.note("To spare them, review these exceptions, save them in a file, and add it to policies:")
	for _, workload := range shown {
		text, _ := yaml.Marshal(workload.Exception) // fails only on types that an Exception does not have
		for line := range strings.Lines("---\n" + string(text)) {
			c.note("%s", strings.TrimSuffix(line, "\n"))
		}
	}
	c.note("...")
}
