// Command testenv prepares what the tasks in Taskfile.yml need. It is not part of Postern's Go API.
//
//	testenv path NAME          print the path of a program, installing it if need be
//	testenv install NAME...    install programs; those that cannot be had are an error only if CI=true
//	testenv node               say so if no real node can run here; that is an error only if CI=true
//	testenv sandbox COMMAND... run a command beside a sandbox that its tests share
//	testenv sandbox            keep a sandbox running, and print the variable that points tests at it
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"postern.dev/postern/internal/sandbox"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness/realnode"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "testenv:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	switch {
	case len(args) == 2 && args[0] == "path":
		path, err := ensure(ctx, args[1])
		fmt.Println(path)
		return err
	case len(args) > 0 && args[0] == "install":
		return install(ctx, args[1:])
	case len(args) == 1 && args[0] == "node":
		return checkNode()
	case len(args) > 0 && args[0] == "sandbox":
		return withSandbox(ctx, args[1:])
	}
	return errors.New("usage: testenv path NAME | install NAME... | node | sandbox [COMMAND...]")
}

func ensure(ctx context.Context, name string) (string, error) {
	program, ok := programs.Named(name)
	if !ok {
		return "", fmt.Errorf("%q is not a program that Postern uses", name)
	}
	if name == programs.Kro.Name {
		if _, err := programs.KroCRDs(ctx); err != nil {
			return "", err
		}
	}
	return program.Ensure(ctx, os.Stderr)
}

func install(ctx context.Context, names []string) error {
	for _, name := range names {
		_, err := ensure(ctx, name)
		switch {
		case err == nil:
		case sandboxtest.InCI() || !errors.Is(err, programs.ErrUnavailable):
			return err
		case name == programs.Redis.Name:
			fmt.Fprintf(os.Stderr, "notice: tests will use miniredis, because %v\n", err)
		default:
			fmt.Fprintf(os.Stderr, "notice: some tests will be skipped, because %v\n", err)
		}
	}
	return nil
}

func checkNode() error {
	err := realnode.Check()
	if err != nil && !sandboxtest.InCI() {
		fmt.Fprintf(os.Stderr, "notice: tests on real containers will be skipped, because %v\n", err)
		return nil
	}
	return err
}

func withSandbox(ctx context.Context, command []string) error {
	cluster, err := sandbox.Start(ctx, sandbox.Options{Progress: os.Stderr})
	if err != nil {
		return err
	}
	defer cluster.Close()
	variable := sandboxtest.KubeconfigVariable + "=" + cluster.Kubeconfig
	if len(command) == 0 {
		fmt.Println("export", variable)
		<-ctx.Done()
		return nil
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Environ(), variable), os.Stdout, os.Stderr
	return child.Run(ctx, cmd)
}
