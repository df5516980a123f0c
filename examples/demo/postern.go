package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/kubeclient"
)

// demo is the running sandbox and gateway.
type demo struct {
	binary  string
	steps   int
	dev     *child.Process
	env     []string // what points the CLI at them
	cluster *kubeclient.Client
}

func (d *demo) step(title string) {
	d.steps++
	fmt.Printf("\n%d. %s\n\n", d.steps, title)
}

func (d *demo) start(ctx context.Context, policies string) error {
	args := []string{"dev", "--sandbox", "--policies", "builtin:baseline", "--policies", policies}
	fmt.Println("$ postern", strings.Join(args, " "))
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	cmd := d.command(append(args, "--listen", "127.0.0.1:0", "--log-level", "error", "-o", "json")...)
	cmd.Stdout, cmd.Stderr = writer, os.Stderr
	d.dev, err = child.Start(cmd)
	if err := errors.Join(err, writer.Close()); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, d.dev.Kill)()

	var ready struct {
		Kubeconfig  string            `json:"kubeconfig"`
		Gateway     string            `json:"gateway"`
		Environment map[string]string `json:"environment"`
	}
	if err := json.NewDecoder(reader).Decode(&ready); err != nil || ready.Kubeconfig == "" {
		return errors.New("postern dev did not start")
	}
	for name, value := range ready.Environment {
		d.env = append(d.env, name+"="+value)
	}
	config, err := kubeclient.FromKubeconfig("", ready.Kubeconfig)
	if err != nil {
		return err
	}
	fmt.Printf("The apiserver is at %s, and calls the gateway at %s.\n", config.Server, ready.Gateway)
	fmt.Println("No container runs here: a simulated node reports on pods, and the real controllers do the rest.")
	config.OnWarning = func(text string) { fmt.Println("Warning:", text) }
	d.cluster, err = kubeclient.New(config)
	return err
}

func (d *demo) stop() {
	if d.dev != nil && d.dev.Signal(os.Interrupt) == nil {
		<-d.dev.Done()
	}
}

// command leaves out the user's own settings, which could lead to a real cluster.
func (d *demo) command(args ...string) *exec.Cmd {
	cmd := exec.Command(d.binary, args...)
	own := func(v string) bool { return strings.HasPrefix(v, "POSTERN_") || strings.HasPrefix(v, "KUBECONFIG=") }
	cmd.Env = slices.Concat(slices.DeleteFunc(os.Environ(), own), d.env, []string{"POSTERN_CONFIG=" + os.DevNull})
	return cmd
}

// postern runs a command in plain view.
func (d *demo) postern(ctx context.Context, args ...string) error {
	fmt.Println("$ postern", strings.Join(args, " "))
	cmd := d.command(args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	err := child.Run(ctx, cmd)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return fmt.Errorf("postern %s exited with code %d, for the reason above", args[0], exit.ExitCode())
	}
	return err
}

// provision returns the id of an environment that is ready.
func (d *demo) provision(ctx context.Context, manifests []string) (string, error) {
	args := []string{"provision"}
	for _, path := range manifests {
		args = append(args, "-f", path)
	}
	args = append(args, "--repo", "acme/shop", "--pr", "12", "--branch", "new-checkout", "--sha", "8202758c1f0e4a6b9d3e7f5a2c4b6d8e0f1a3c5e")
	if err := d.postern(ctx, append(args, "--wait")...); err != nil {
		return "", err
	}
	// An environment's id follows from its pull request, so a dry run names the same one.
	var out bytes.Buffer
	cmd := d.command(append(args, "--dry-run", "-o", "json")...)
	cmd.Stdout = &out
	if err := child.Run(ctx, cmd); err != nil {
		return "", err
	}
	var environment struct{ ID string }
	err := json.Unmarshal(out.Bytes(), &environment)
	return environment.ID, err
}
