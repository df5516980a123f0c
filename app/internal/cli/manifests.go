package cli

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/infra"
	"postern.dev/postern/internal/fault"
)

var manifestFormats = []string{"yaml", "helm", "zarf", "lambda"}

type manifestsRequest struct {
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
	var request manifestsRequest
	command := &cobra.Command{
		Use:   "manifests --out DIR",
		Short: "Write all that it takes to run this module in production",
		Long: `Write all that it takes to run this module in production. No cluster is needed.

The webhooks' rules and each account's rights are derived from the policies, capabilities and
blueprints; the key install in postern.yaml holds the rest. Plain manifests hold the install's
secrets, and a second run into the same folder keeps them.`,
		Example: `  postern manifests --out deploy --image example.com/postern:1.0 --policies builtin:restricted
  postern manifests --format helm --out chart --with-redis
  postern manifests --format zarf --zarf-chart --out package
  postern manifests --format lambda --out aws`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := request.validate(); err != nil {
				return usageError(command, err)
			}
			runtime, err := c.runtime(command, wire.Command)
			if err != nil {
				return err
			}
			report, err := request.write(command.Context(), runtime)
			if err != nil {
				return err
			}
			return show(c, report, func(w io.Writer) error { return writeManifestsReport(w, report) })
		},
	}
	flags := command.Flags()
	flags.StringVar(&request.format, "format", manifestFormats[0], "the `FORMAT` to write: "+strings.Join(manifestFormats, ", "))
	flags.StringVar(&request.out, "out", "", "the `DIR` to write to")
	flags.BoolVar(&request.zarfChart, "zarf-chart", false, "put the Helm chart in the Zarf package, in place of the manifests")
	// These fail only for a flag that does not exist.
	_ = command.MarkFlagDirname("out")
	_ = command.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(manifestFormats, cobra.ShellCompDirectiveNoFileComp))
	return installSettings(command)
}

func (r manifestsRequest) validate() error {
	switch {
	case !slices.Contains(manifestFormats, r.format):
		return fault.Invalid.Errorf("--format: %q is not one of %s", r.format, strings.Join(manifestFormats, ", "))
	case r.out == "":
		return fault.Invalid.Errorf("--out must name a folder to write to")
	case r.zarfChart && r.format != "zarf":
		return fault.Invalid.Errorf("--zarf-chart goes with --format zarf")
	}
	return nil
}

func (r manifestsRequest) write(ctx context.Context, runtime *wire.Runtime) (manifestsReport, error) {
	var lambda *infra.LambdaTarget
	if r.format == "lambda" {
		lambda = new(infra.UndeployedTarget())
	}
	design, err := runtime.Design(ctx, lambda)
	if err != nil {
		return manifestsReport{}, err
	}
	folder, err := design.OpenFolder(r.out)
	if err != nil {
		return manifestsReport{}, err
	}
	files, err := r.render(design, folder.Lookup)
	if err != nil {
		return manifestsReport{}, err
	}
	written, err := folder.Write(files)
	return manifestsReport{Format: r.format, Out: r.out, Files: written, Notes: design.Notes()}, err
}

func (r manifestsRequest) render(design *infra.Spec, earlier infra.Lookup) (infra.Files, error) {
	switch {
	case r.format == "helm":
		return design.Chart()
	case r.format == "lambda":
		return design.Lambda()
	case r.zarfChart:
		return design.ZarfOfChart()
	case r.format == "zarf":
		return design.ZarfOfManifests(earlier)
	}
	return design.YAML(earlier)
}

func writeManifestsReport(w io.Writer, report manifestsReport) error {
	for _, file := range report.Files {
		fmt.Fprintln(w, printable(filepath.Join(report.Out, file)))
	}
	return writeNotes(w, report.Notes)
}

func writeNotes(w io.Writer, notes []string) error {
	if len(notes) == 0 {
		return nil
	}
	_, err := fmt.Fprintf(w, "\n%s\n", printable(strings.Join(notes, "\n")))
	return err
}
