// Package cli is Postern's commands. Each parses its arguments, calls
// something lower down, and prints the result.
//
// Start at cli.go, which lists the commands. Each has a file of its name, and
// they share call.go, input.go, output.go, progress.go and exit.go.
package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/naming"
)

// A Program is a whole Postern: a module and the streams that it talks on.
type Program struct {
	Module         wire.Module
	Version        string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// cli is one run of a program.
type cli struct {
	Program
	configFile string
	output     string
	started    bool          // the arguments were accepted, so a later error is not one of usage
	printed    bool          // a result is on standard output
	process    *wire.Process // to close when the command ends
	progress   *progress     // nil off a terminal
}

// Run runs one command line and returns its exit code.
func (p Program) Run(ctx context.Context, arguments []string) int {
	c := &cli{Program: p}
	ctx = c.useTerminal(ctx)
	root := c.rootCommand()
	root.SetArgs(arguments)
	command, err := root.ExecuteContextC(caller.With(ctx, localCaller()))
	c.progress.end()
	if c.process != nil {
		_ = c.process.Close() // the work is done, and the process is about to end
	}
	if err != nil && !c.started {
		err = usageError(command, err)
	}
	return c.exit(ctx, err)
}

// localCaller names whoever runs a command with no gateway. A gateway names its callers itself.
func localCaller() string {
	return cmp.Or(os.Getenv("USER"), os.Getenv("USERNAME"), "someone") + " on the CLI"
}

func (c *cli) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "postern",
		Short: "Decide what gets into a Kubernetes cluster, and put short-lived environments there",
		Long: `Postern decides what gets into a Kubernetes cluster, and gives each pull request a short-lived environment there.

An environment is a namespace with the application running in it. A blueprint, in postern.yaml, says how one
application's environments are made. The gateway is Postern as a server, and a capability is your own Go code in it.

Every setting has a flag, a POSTERN_* variable and a key in postern.yaml, in that order of precedence.
Exit codes: 0 fine, 1 denied or failed, 2 bad usage or input, 3 could not run.`,
		Example: `  postern check -f deploy/
  postern provision -f deploy/ --repo acme/shop --pr 12 --wait
  postern dev --sandbox`,
		Version:           c.Version,
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: c.accept,
	}
	shapeHelp(root)
	root.SetIn(c.Stdin)
	root.SetOut(c.Stdout)
	root.SetErr(c.Stderr)
	flags := root.PersistentFlags()
	flags.StringVar(&c.configFile, "config", "", "the configuration `FILE`; else "+config.FileVariable+", then ./"+config.DefaultFile)
	flags.StringVarP(&c.output, "output", "o", "text", "the result's `FORMAT`: text or json")
	config.AddFlags(flags, "core")

	addGroup(root, "Policies:", c.checkCommand(), c.testCommand(), c.scanCommand(), c.monitorCommand(), c.replayCommand(),
		c.importCommand(), c.bundleCommand())
	addGroup(root, "Environments:", c.provisionCommand(), c.statusCommand(), c.extendCommand(), c.sleepCommand(), c.wakeCommand(),
		c.teardownCommand(), c.stacksCommand(), c.planCommand(), c.runCommand(), c.tickCommand())
	addGroup(root, "Looking after an environment:", append(c.redeployCommands(), c.logsCommand(), c.historyCommand())...)
	addGroup(root, "The gateway:", c.serveCommand(), c.devCommand(), c.manifestsCommand(), c.installCommand(),
		c.uninstallCommand(), c.doctorCommand(), c.configCommand(), c.loginCommand(), c.logoutCommand())
	addGroup(root, "Capabilities:", c.initCommand(), c.storeCommand())
	root.AddCommand(c.versionCommand())
	refuseUnknownTopics(root)
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}

// parent makes a command that only holds others. Unlike cobra's default, it refuses a misspelt one.
func parent(command *cobra.Command, children ...*cobra.Command) *cobra.Command {
	command.Args = cobra.NoArgs
	command.RunE = func(command *cobra.Command, _ []string) error { return command.Help() } // without it, Args goes unchecked
	command.AddCommand(children...)
	return command
}

// accept finishes checking the command line, which cobra would otherwise do after this hook.
func (c *cli) accept(command *cobra.Command, _ []string) error {
	if err := errors.Join(command.ValidateRequiredFlags(), command.ValidateFlagGroups(), c.checkOutput(command)); err != nil {
		return err
	}
	c.started = true
	return nil
}

// settings gives a command the flags of the named areas ("cluster") and settings ("policies").
func settings(command *cobra.Command, names ...string) *cobra.Command {
	config.AddFlags(command.Flags(), names...)
	return command
}

// withPolicies gives a command the settings that say which policies to load, and how.
func withPolicies(command *cobra.Command) *cobra.Command {
	return settings(command, "policies", "policy-token", "policy-key", "policy-hmac-key", "policy-key-algorithm", "policy-key-scope",
		"policy-skip-verify", "policy-timeout", "prefer-cel", "provider-cert", "provider-key", "ignored-namespaces", "constraint-operations",
		"policy-input-shape", "policy-no-shortcuts")
}

// runtime loads the configuration. What it opens is closed when the command ends.
func (c *cli) runtime(flags *pflag.FlagSet, mode wire.Mode) (*wire.Runtime, error) {
	sources := config.Sources{Name: naming.Module(c.Module.Name), File: c.configFile, Getenv: os.Getenv, Flags: flags}
	loaded, err := config.Load(sources)
	if err != nil {
		return nil, err
	}
	runtime := wire.NewRuntime(loaded, c.Module, mode, c.Version, newLogger(c.Stderr, loaded.Log, mode))
	if mode == wire.Command {
		runtime.Process.Notify = c.noteAll
		c.progress.show("working") // until the command has more to say
	}
	runtime.Process.ConfigSources = &sources
	c.process = runtime.Process
	return runtime, nil
}

// A runFunc is a cobra.Command's RunE or PreRunE.
type runFunc = func(*cobra.Command, []string) error

// withRuntime runs a command that needs the configuration, or parts built from it.
func (c *cli) withRuntime(mode wire.Mode, run func(context.Context, *wire.Runtime, []string) error) runFunc {
	return func(command *cobra.Command, args []string) error {
		runtime, err := c.runtime(command.Flags(), mode)
		if err != nil {
			return err
		}
		return run(command.Context(), runtime, args)
	}
}

// checkUsage is a PreRunE that reports an error of validate as bad usage, before the configuration is read.
func checkUsage(validate func() error) runFunc {
	return func(command *cobra.Command, _ []string) error {
		if err := validate(); err != nil {
			return usageError(command, err)
		}
		return nil
	}
}
