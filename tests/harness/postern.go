// Package harness runs the built postern binary for black-box tests: as a command, as a gateway
// and under the Lambda emulator. Start at [New] or [OnCluster]. It is not part of Postern's Go API.
package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

// The secrets that Postern is started with.
const (
	APIToken      = "harness-api-token-0123456789abcdef0123"
	WebhookSecret = "harness-webhook-secret-0123456789abcdef"
)

// Postern is a way to run the binary. It inherits only PATH, so it never sees the user's
// kubeconfig or credentials. It is a value: change a copy to vary one call.
type Postern struct {
	Binary string
	Dir    string // the working folder, which is also HOME; it starts empty
	Stdin  string
	// Cluster and Module are set by [OnCluster].
	Cluster *sandboxtest.Cluster
	Module  naming.Module

	env map[string]string
}

// New returns a Postern that has no cluster.
func New(t testing.TB) Postern {
	t.Helper()
	dir := t.TempDir()
	return Postern{Binary: Binary(t), Dir: dir, env: map[string]string{
		"PATH": os.Getenv("PATH"), "HOME": dir, "AWS_EC2_METADATA_DISABLED": "true", "POSTERN_API_TOKEN": APIToken,
	}}
}

// OnCluster returns a Postern with a module name of its own, on the shared cluster.
func OnCluster(t testing.TB) Postern {
	t.Helper()
	cluster := sandboxtest.Shared(t)
	return New(t).On(cluster, cluster.Module(t))
}

// On returns a copy that is the given module on the given cluster.
func (p Postern) On(cluster *sandboxtest.Cluster, name naming.Module) Postern {
	p.Cluster, p.Module = cluster, name
	return p.With("KUBECONFIG", cluster.Kubeconfig).With("POSTERN_NAME", string(name))
}

// With returns a copy that has an environment variable set, or unset if the value is empty.
func (p Postern) With(variable, value string) Postern {
	p.env = maps.Clone(p.env)
	p.env[variable] = value
	return p
}

// WriteFile writes a file below Dir, such as postern.yaml, and returns its path.
func (p Postern) WriteFile(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(p.Dir, name)
	must.Succeed(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must.Succeed(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// Result is how a command ended.
type Result struct {
	Code           int
	Stdout, Stderr string
}

func (r Result) String() string { return fmt.Sprintf("exit code %d\n%s%s", r.Code, r.Stdout, r.Stderr) }

// Expect fails the test unless the command exited with the code and printed each text, on either stream.
func (r Result) Expect(t testing.TB, code int, texts ...string) Result {
	t.Helper()
	if r.Code != code || !containsAll(r.Stdout+r.Stderr, texts) {
		t.Fatalf("want exit code %d and %q, got %s", code, texts, r)
	}
	return r
}

// Decode reads standard output as JSON.
func (r Result) Decode(t testing.TB, into any) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), into); err != nil {
		t.Fatalf("%v, with %s", err, r)
	}
}

// Run runs a command to its end.
func (p Postern) Run(t testing.TB, args ...string) Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*sandboxtest.Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := p.Command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := child.Run(ctx, cmd)
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatalf("postern %s: %v\n%s%s", strings.Join(args, " "), err, &stdout, &stderr)
	}
	return Result{Code: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}

// Start starts a command and kills it after the test. If the test fails, the end of its output is logged.
func (p Postern) Start(t testing.TB, args ...string) *child.Process {
	t.Helper()
	process, err := child.Start(p.Command(args...))
	must.Succeed(t, err)
	stopAfter(t, process, filepath.Base(p.Binary)+" "+strings.Join(args, " "))
	return process
}

func stopAfter(t testing.TB, process *child.Process, name string) {
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			output := process.Output()
			t.Logf("%s:\n%s", name, output[max(0, len(output)-4000):])
		}
	})
}

// Command returns a command that has not been started.
func (p Postern) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(p.Binary, args...)
	cmd.Dir, cmd.Stdin, cmd.Env = p.Dir, strings.NewReader(p.Stdin), []string{}
	for variable, value := range p.env {
		if value != "" {
			cmd.Env = append(cmd.Env, variable+"="+value)
		}
	}
	return cmd
}

func await(t testing.TB, process *child.Process, ready func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), sandboxtest.Patience)
	defer cancel()
	must.Succeed(t, process.Await(ctx, ready))
}

func containsAll(text string, parts []string) bool {
	missing := func(part string) bool { return !strings.Contains(text, part) }
	return !slices.ContainsFunc(parts, missing)
}
