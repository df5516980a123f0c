package cli

import (
	"net/http"

	"github.com/spf13/cobra"

	"postern.dev/postern/functions/provision"
	"postern.dev/postern/internal/preview"
)

func (c *cli) sleepCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "sleep ID",
		Short:   "Stop an environment's workloads, and keep its data",
		Long:    "Stop an environment's workloads, and keep its data. A push, or 'postern wake', starts them again." + aboutID,
		Example: "  postern sleep shop-12-5f3a9c",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			answer, err := callAndShow(c, command, route{"provision", http.MethodPost, provision.SleepPath}, byID(args[0]), environmentText)
			if err == nil && answer.Status != preview.Asleep {
				return errFailed
			}
			return err
		},
	}
	return settings(command, "cluster", "client")
}

func (c *cli) wakeCommand() *cobra.Command {
	var wait waitOptions
	command := &cobra.Command{
		Use:     "wake ID",
		Short:   "Wake an environment, or put off its sleep",
		Long:    "Start the workloads of a sleeping environment. For one that is awake, put off its sleep." + aboutID,
		Example: "  postern wake shop-12-5f3a9c --wait",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			caller, err := c.caller(command, "provision")
			if err != nil {
				return err
			}
			answer, err := call[preview.Environment](command.Context(), caller, http.MethodPost, provision.WakePath, byID(args[0]))
			if err != nil {
				return err
			}
			return c.waitAndShow(command.Context(), caller, answer, wait, preview.Ready)
		},
	}
	wait.addFlags(command, "wait until it is ready or has failed")
	return settings(command, "cluster", "client")
}
