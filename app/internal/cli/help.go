package cli

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"postern.dev/postern/internal/config"
)

// aboutID ends the help of a command that takes an environment's id.
const aboutID = "\n\nID is the environment's id, as 'postern status' lists it."

// shapeHelp lists a command's own flags before its settings, which are many more and would bury them.
func shapeHelp(root *cobra.Command) {
	cobra.AddTemplateFunc("flagsThenSettings", flagsThenSettings)
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), ".LocalFlags.FlagUsages", "flagsThenSettings .LocalFlags", 1))
}

func flagsThenSettings(flags *pflag.FlagSet) string {
	var own, settings pflag.FlagSet
	own.SortFlags, settings.SortFlags = true, true
	flags.VisitAll(func(flag *pflag.Flag) {
		if config.IsSetting(flag) {
			settings.AddFlag(flag)
		} else {
			own.AddFlag(flag)
		}
	})

	usages := own.FlagUsages()
	if settings.HasFlags() {
		usages += "\nSettings (each also has a POSTERN_* variable and a key in postern.yaml):\n" + settings.FlagUsages()
	}
	return plainSwitches(usages)
}

// plainSwitches keeps every switch from being listed as --shadow[=true|false].
func plainSwitches(usages string) string {
	const values = "[=true|false]"
	return strings.ReplaceAll(usages, values, strings.Repeat(" ", len(values)))
}

// refuseUnknownTopics makes "help NONSENSE" and "completion NONSENSE" bad usage, where cobra would exit with 0.
func refuseUnknownTopics(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		parent(completion)
	}
	root.InitDefaultHelpCmd()
	if help, _, err := root.Find([]string{"help"}); err == nil {
		help.Args = func(_ *cobra.Command, topic []string) error {
			_, _, err := root.Find(topic)
			return err
		}
	}
}
