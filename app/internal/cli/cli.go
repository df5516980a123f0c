// Package cli is Postern's commands. Each parses its arguments, calls
// something lower down, and prints the result.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/naming"
)

// A Program is a whole Postern: a module and the streams that it talks on.
type Program struct {
	Name           naming.Module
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
	started    bool // the arguments were accepted, so a later error is not one of usage
	printed    bool // a result is on standard output
	runtimes   []*wire.Runtime
}

// Run runs one command line and returns its exit code.
func (p Program) Run(ctx context.Context, arguments []string) int {
	c := &cli{Program: p}
	root := c.rootCommand()
	root.SetArgs(arguments)
	command, err := root.ExecuteContextC(ctx)
	for _, runtime := range c.runtimes {
		_ = runtime.Process.Close() // the work is done, and the process is about to end
	}
	if err != nil && !c.started {
		err = usageError(command, err)
	}
	return c.exit(ctx, err)
}

func (c *cli) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "postern",
		Short: "Decide what gets into a Kubernetes cluster, and put short-lived environments there",
		Long: `Postern decides what gets into a Kubernetes cluster, and puts short-lived environments there.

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
	// Every switch would otherwise be listed as --wait[=true|false].
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), "FlagUsages |", "FlagUsages | plainSwitches |"))
	cobra.AddTemplateFunc("plainSwitches", plainSwitches)
	root.SetIn(c.Stdin)
	root.SetOut(c.Stdout)
	root.SetErr(c.Stderr)
	flags := root.PersistentFlags()
	flags.StringVar(&c.configFile, "config", "", "the configuration `FILE`; else "+config.FileVariable+", then ./"+config.DefaultFile)
	flags.StringVarP(&c.output, "output", "o", "text", "the result's `FORMAT`: text or json")
	config.AddFlags(flags, "core")

	for _, group := range []struct {
		title    string
		commands [][]*cobra.Command
	}{
		{"Policies:", [][]*cobra.Command{c.policyCommands()}},
		{"Environments:", [][]*cobra.Command{c.environmentCommands(), c.planCommands(), c.runCommands(), {c.tickCommand()}}},
		{"The gateway:", [][]*cobra.Command{{c.serveCommand()}, c.devCommands(), c.installCommands(), {c.doctorCommand(), c.configCommand()}}},
		{"Capabilities:", [][]*cobra.Command{c.capabilityCommands()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range slices.Concat(group.commands...) {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(c.versionCommand())
	refuseUnknownTopics(root)
	return root
}

// refuseUnknownTopics makes "help NONSENSE" and "completion NONSENSE" bad usage, where cobra would exit with 0.
func refuseUnknownTopics(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.RunE = func(command *cobra.Command, _ []string) error { return command.Help() } // or its Args go unchecked
	}
	root.InitDefaultHelpCmd()
	if help, _, err := root.Find([]string{"help"}); err == nil {
		help.Args = func(_ *cobra.Command, topic []string) error {
			_, _, err := root.Find(topic)
			return err
		}
	}
}

func plainSwitches(usages string) string {
	const values = "[=true|false]"
	return strings.ReplaceAll(usages, values, strings.Repeat(" ", len(values)))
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

func (c *cli) config(command *cobra.Command) (*config.Config, error) {
	return config.Load(config.Sources{Name: c.Name, File: c.configFile, Getenv: os.Getenv, Flags: command.Flags()})
}

// runtime loads the configuration. What it opens is closed when the command ends.
func (c *cli) runtime(command *cobra.Command, mode wire.Mode) (*wire.Runtime, error) {
	loaded, err := c.config(command)
	if err != nil {
		return nil, err
	}
	runtime := wire.NewRuntime(loaded, c.Module, mode, c.Version, newLogger(c.Stderr, loaded.Log, mode))
	c.runtimes = append(c.runtimes, runtime)
	return runtime, nil
}

// note tells the person something that is not the result.
func (c *cli) note(format string, arguments ...any) {
	_, _ = fmt.Fprintln(c.Stderr, printable(fmt.Sprintf(format, arguments...))) // nowhere is left to report it
}
