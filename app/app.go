// Package app is a whole Postern: its commands, its gateway and its Lambda
// handler. A main that calls [Main] with capabilities of its own gets them all.
package app

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"syscall"
	_ "time/tzdata" // the image has no time zone files, and a schedule may name a zone

	"postern.dev/postern/app/internal/cli"
	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault"
)

// A Module is what a main adds to Postern. Its zero value is plain Postern.
type Module struct {
	// Name scopes namespaces, webhooks, RBAC, ownership and Redis keys, unless
	// the configuration gives another. The default is "postern".
	Name string
	// Capabilities mutate in this order, in one chain with the policies.
	Capabilities []*capability.Capability
	// IgnoredNamespaces are never judged, mutated or reconciled; * matches any
	// text. The configuration can add to them.
	IgnoredNamespaces []string
	// OnError is the error mode of the capabilities that choose none, unless the
	// configuration gives another. The default is [capability.Reject].
	OnError capability.ErrorMode
	// Hooks run before and after each admission request.
	Hooks capability.Hooks
}

// Main runs the command line, or on AWS Lambda answers invocations, and then exits the process.
func Main(m Module) {
	os.Exit(run(m))
}

func run(m Module) (code int) {
	defer fault.Recover(func(p *fault.Panic) {
		p.Log(context.Background(), slog.Default(), "postern panicked")
		code = 3 // It could not run.
	})
	program := cli.Program{Module: wire.Module(m), Version: buildVersion(), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	if os.Getenv("AWS_LAMBDA_RUNTIME_API") != "" {
		addPackageToPath()
		return program.RunLambda(context.Background())
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal then ends the process at once
	return program.Run(ctx, os.Args[1:])
}

// addPackageToPath makes the helm of a Lambda package findable. Lambda's own PATH covers layers, and not the function's code.
func addPackageToPath() {
	if root := os.Getenv("LAMBDA_TASK_ROOT"); root != "" {
		_ = os.Setenv("PATH", filepath.Join(root, "bin")+string(filepath.ListSeparator)+os.Getenv("PATH")) // fails only on a NUL byte
	}
}

// version is set by the linker in a release.
var version string

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
