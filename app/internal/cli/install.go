package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/infra"
	"postern.dev/postern/infra/installer"
	"postern.dev/postern/internal/fault"
)

// installSettings are those that an install is derived from. The others reach it from the file or the variables.
func installSettings(command *cobra.Command) *cobra.Command {
	return settings(command, "install", "policies", "shadow", "ignored-namespaces", "on-error", "functions", "shared", "redis",
		"redis-ca", "cover-kube-system", "constraint-operations", "prefer-cel", "policy-namespaces", "policy-definitions",
		"audit-interval")
}

type installOptions struct {
	lambda, rotateSecrets bool
	admissionURL          string
	timeout               time.Duration
}

func (c *cli) installCommand() *cobra.Command {
	var o installOptions
	command := &cobra.Command{
		Use:   "install",
		Short: "Install Postern in a cluster, or upgrade it",
		Long: `Install Postern in the cluster of your kubeconfig: apply what 'postern manifests' writes. A second install is an upgrade
that keeps secrets and data. It does not remember the flags of the first, so keep your settings in postern.yaml.

It first names the running workloads that the policies would deny, with the exceptions that would spare them.

The provisioner gets its rights only once the policy that confines them is enforced. The webhooks
come last, and only once the apiserver has had an answer through them.

With --lambda the functions run on AWS, and the cluster gets only their rights and webhooks.`,
		Example: `  postern install --image example.com/postern:1.0 --policies builtin:restricted
  postern install --config production.yaml --rotate-secrets
  postern install --lambda --admission-url "$URL" --webhook-secret "secretsManager:$ARN"`,
		Args:    cobra.NoArgs,
		PreRunE: checkUsage(o.validate),
		RunE: c.withRuntime(wire.Command, func(ctx context.Context, runtime *wire.Runtime, _ []string) error {
			spec, err := o.spec(ctx, runtime)
			if err != nil {
				return err
			}
			return c.runInstaller(ctx, runtime, func(in installer.Installer) (installer.Report, error) {
				in.Patience = o.timeout
				denied := c.warnOfDenials(ctx, runtime, in, spec)
				report, err := in.Install(ctx, spec, installer.Options{RotateSecrets: o.rotateSecrets, Secrets: runtime.Process.Secrets})
				report.Denied = denied
				return report, err
			})
		}),
	}
	flags := command.Flags()
	flags.DurationVar(&o.timeout, "timeout", 5*time.Minute, "wait for each step, such as the pods' start, for this `DURATION` at most")
	flags.BoolVar(&o.rotateSecrets, "rotate-secrets", false,
		"make new tokens and a new webhook secret; the previous ones work until the next rotation")
	flags.BoolVar(&o.lambda, "lambda", false, "install only what functions on AWS Lambda need in the cluster")
	flags.StringVar(&o.admissionURL, "admission-url", "", "with --lambda, the admission function's `URL`")
	return settings(installSettings(command), "kubeconfig", "context", "webhook-secret")
}

func (o *installOptions) validate() error {
	switch {
	case o.timeout <= 0:
		return fault.Invalid.Errorf("--timeout must be above zero")
	case o.admissionURL != "" && !o.lambda:
		return fault.Invalid.Errorf("--admission-url goes with --lambda")
	case o.rotateSecrets && o.lambda:
		return fault.Invalid.Errorf("--rotate-secrets does not go with --lambda, whose secrets are in Secrets Manager")
	}
	return nil
}

func (o *installOptions) spec(ctx context.Context, runtime *wire.Runtime) (*infra.Spec, error) {
	switch {
	case !o.lambda:
		return runtime.InstallSpec(ctx, nil)
	case o.admissionURL == "":
		spec, err := runtime.InstallSpec(ctx, new(infra.UndeployedTarget()))
		if err == nil && spec.HasWebhooks() {
			err = fault.Invalid.Errorf("the webhooks need --admission-url, which is the stack's output AdmissionUrl")
		}
		return spec, err
	}
	target, err := runtime.Process.LambdaTarget(ctx, o.admissionURL)
	if err != nil {
		return nil, err
	}
	return runtime.InstallSpec(ctx, &target)
}

func (c *cli) uninstallCommand() *cobra.Command {
	var purge bool
	command := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove Postern from a cluster",
		Long: `Remove what 'postern install' or the plain manifests put in a cluster, the webhooks first.

Environments, their records, the capabilities' store and their CRDs stay, for the next install.`,
		Example: `  postern uninstall
  postern uninstall --name staging --purge`,
		Args: cobra.NoArgs,
		RunE: c.withRuntime(wire.Command, func(ctx context.Context, runtime *wire.Runtime, _ []string) error {
			return c.runInstaller(ctx, runtime, func(in installer.Installer) (installer.Report, error) { return in.Uninstall(ctx, purge) })
		}),
	}
	command.Flags().BoolVar(&purge, "purge", false,
		"also delete the records, the store, the singletons, and the capabilities' CRDs with their objects")
	return settings(command, "kubeconfig", "context")
}

// runInstaller shows what was done, also where the rest then failed.
func (c *cli) runInstaller(ctx context.Context, runtime *wire.Runtime, run func(installer.Installer) (installer.Report, error)) error {
	client, err := runtime.Connections.Kube(ctx)
	if err != nil {
		return err
	}
	c.progress.show("working on %s", client.Server())
	report, err := run(installer.Installer{Client: client, Module: runtime.Process.Config.Name, Progress: func(waitingFor string) {
		c.note("Waiting for %s", waitingFor)
		c.progress.show("waiting for %s", waitingFor)
	}})
	if err != nil && len(report.Objects) == 0 {
		return err
	}
	return cmp.Or(err, show(c, report, installText(report)))
}

func installText(report installer.Report) string {
	if len(report.Objects) == 0 {
		return "Nothing is installed.\n"
	}
	var rows [][]string
	for _, change := range report.Objects {
		rows = append(rows, []string{string(change.Action), change.Ref.String(), change.Namespace})
	}
	return paragraphs(table(rows, "ACTION", "OBJECT", "NAMESPACE"), indent("", report.Notes...))
}
