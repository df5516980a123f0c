package cli

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/infra"
	"postern.dev/postern/internal/fault"
)

var manifestFormats = []string{"yaml", "helm", "zarf", "lambda"}

type manifestsOptions struct {
	format, out string
	zarfChart   bool
}

type manifestsReport struct {
	Format string   `json:"format"`
	Out    string   `json:"out"`
	Files  []string `json:"files"`
	Notes  []string `json:"notes,omitempty"`
}

func (c *cli) manifestsCommand() *cobra.Command {
	var o manifestsOptions
	command := &cobra.Command{
		Use:   "manifests --out DIR",
		Short: "Write the files that install Postern: YAML, or for Helm, Zarf or Lambda",
		Long: `Write the files that install Postern with your configuration. No cluster is needed.

The webhooks' rules and each account's rights are derived from the policies, capabilities and
blueprints; the key install in postern.yaml holds the rest. Plain manifests hold the install's
secrets, and a second run into the same folder keeps them.`,
		Example: `  postern manifests --out deploy --image example.com/postern:1.0 --policies builtin:restricted
  postern manifests --format helm --out chart --with-redis
  postern manifests --format zarf --zarf-chart --out package
  postern manifests --format lambda --out aws`,
		Args:    cobra.NoArgs,
		PreRunE: checkUsage(o.validate),
		RunE: c.withRuntime(wire.Command, func(ctx context.Context, runtime *wire.Runtime, _ []string) error {
			report, err := o.write(ctx, runtime)
			if err != nil {
				return err
			}
			return show(c, report, manifestsText(report))
		}),
	}
	flags := command.Flags()
	flags.StringVar(&o.format, "format", manifestFormats[0], "the `FORMAT` to write: "+strings.Join(manifestFormats, ", "))
	flags.StringVar(&o.out, "out", "", "the `DIR` to write to")
	flags.BoolVar(&o.zarfChart, "zarf-chart", false, "put the Helm chart in the Zarf package, in place of the manifests")
	// These fail only for a flag that does not exist.
	_ = command.MarkFlagDirname("out")
	_ = command.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(manifestFormats, cobra.ShellCompDirectiveNoFileComp))
	return installSettings(command)
}

func (o *manifestsOptions) validate() error {
	switch {
	case !slices.Contains(manifestFormats, o.format):
		return fault.Invalid.Errorf("--format: %q is not one of %s", o.format, strings.Join(manifestFormats, ", "))
	case o.out == "":
		return fault.Invalid.Errorf("--out must name a folder to write to")
	case o.zarfChart && o.format != "zarf":
		return fault.Invalid.Errorf("--zarf-chart goes with --format zarf")
	}
	return nil
}

func (o *manifestsOptions) write(ctx context.Context, runtime *wire.Runtime) (manifestsReport, error) {
	var lambda *infra.LambdaTarget
	if o.format == "lambda" {
		lambda = new(infra.UndeployedTarget())
	}
	runtime.Admission.IgnoreObjects()
	settings := runtime.Process.Config
	if o.format == "zarf" && !slices.Contains(settings.IgnoredNamespaces, infra.ZarfNamespace) {
		settings.IgnoredNamespaces = append(settings.IgnoredNamespaces, infra.ZarfNamespace)
	}
	spec, err := runtime.InstallSpec(ctx, lambda)
	if err != nil {
		return manifestsReport{}, err
	}
	folder, err := spec.OpenFolder(o.out)
	if err != nil {
		return manifestsReport{}, err
	}
	files, err := o.render(spec, folder.Lookup)
	if err != nil {
		return manifestsReport{}, err
	}
	notes := slices.Concat(spec.Notes(), folder.PruningNotes())
	written, err := folder.Write(files)
	return manifestsReport{Format: o.format, Out: o.out, Files: written, Notes: notes}, err
}

func (o *manifestsOptions) render(spec *infra.Spec, earlier infra.Lookup) (infra.Files, error) {
	switch {
	case o.format == "helm":
		return spec.Chart()
	case o.format == "lambda":
		return spec.Lambda()
	case o.zarfChart:
		return spec.ZarfOfChart()
	case o.format == "zarf":
		return spec.ZarfOfManifests(earlier)
	}
	return spec.YAML(earlier)
}

func manifestsText(report manifestsReport) string {
	var paths []string
	for _, file := range report.Files {
		paths = append(paths, filepath.Join(report.Out, file))
	}
	return paragraphs(indent("", paths...), indent("", report.Notes...))
}
