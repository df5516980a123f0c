// Command demo is `./task demo`: it starts `postern dev --sandbox`, and shows a pod denied, a pod
// mutated, and an application provisioned for a pull request and torn down.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
)

func main() {
	root := flag.String("root", ".", "the repository, with a built bin/postern")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *root, flag.Args())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "\ndemo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, root string, manifests []string) error {
	if len(manifests) == 0 {
		manifests = []string{nearby(root, "examples/app")}
	}
	for _, path := range manifests {
		if _, err := os.Stat(path); err != nil {
			return err
		}
	}
	d := &demo{binary: filepath.Join(root, "bin", "postern")}
	defer d.stop()

	d.step("Start a real Kubernetes control plane, and Postern as its admission webhook.")
	if err := d.start(ctx, nearby(root, "examples/policies")); err != nil {
		return err
	}
	d.step("A privileged pod is denied, by builtin:baseline.")
	if err := d.denyPod(ctx); err != nil {
		return err
	}
	d.step("A plain pod is mutated, by examples/policies/team.rego.")
	if err := d.mutatePod(ctx); err != nil {
		return err
	}
	d.step("Pull request 12 is opened. It gets a namespace of its own, with the application in it.")
	id, err := d.provision(ctx, manifests)
	if err != nil {
		return err
	}
	d.step("The pull request is closed, and its environment is torn down.")
	if err := d.postern(ctx, "teardown", id, "--wait"); err != nil {
		return err
	}
	fmt.Println("\nThat is all, and nothing is left running. For a sandbox that stays: bin/postern dev --sandbox")
	return nil
}

// nearby returns a path in the repository as one would type it.
func nearby(root, path string) string {
	path = filepath.Join(root, path)
	if here, err := os.Getwd(); err == nil {
		if relative, err := filepath.Rel(here, path); err == nil {
			return relative
		}
	}
	return path
}
