// Package app is a whole Postern: its commands, its gateway and its Lambda
// handler. A main that calls [Main] with capabilities of its own gets them all.
package app

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"postern.dev/postern/app/internal/cli"
	"postern.dev/postern/internal/naming"
)

// Main runs the command line, or on AWS Lambda answers invocations, and then exits the process.
func Main(m Module) {
	os.Exit(run(m))
}

func run(m Module) int {
	program := cli.Program{
		Name: naming.Module(m.Name), Module: m.wired(), Version: buildVersion(),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	}
	if os.Getenv("AWS_LAMBDA_RUNTIME_API") != "" {
		return program.RunLambda(context.Background())
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal then ends the process at once
	return program.Run(ctx, os.Args[1:])
}
