package manual

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

// A Reader has a terminal in an empty folder, with postern, kubectl and the sandbox's programs on its PATH.
// It has none of the user's kubeconfig or credentials.
type Reader struct {
	// Shell runs bash. Use its With to set a variable that the page does not, such as the address of a stand-in.
	Shell harness.Postern

	// Each command has a process of its own. These carry over to the next what a terminal would keep.
	state  string // the path of a script that restores the folder and the variables
	status int
}

// NewReader returns a reader whose processes all end with the test.
func NewReader(t testing.TB) *Reader {
	t.Helper()
	shell := harness.New(t)
	bin := t.TempDir()
	must.Succeed(t, os.Symlink(shell.Binary, filepath.Join(bin, "postern")))

	plane := must.Get(programs.EnsureControlPlane(t.Context(), os.Stderr))(t)
	path := []string{bin}
	for _, program := range []string{sandboxtest.Program(t, programs.Kubectl), plane.ControllerManager, plane.APIServer, plane.Etcd} {
		path = append(path, filepath.Dir(program))
	}
	path = append(path, os.Getenv("PATH"))

	shell.Binary = "bash"
	shell = shell.With("PATH", strings.Join(path, ":")).With("POSTERN_API_TOKEN", "")
	shell = shell.With("POSTERN_LISTEN", "127.0.0.1:0") // the default port may be taken
	reader := &Reader{Shell: shell, state: filepath.Join(t.TempDir(), "state")}
	must.Succeed(t, os.WriteFile(reader.state, nil, 0o600))
	return reader
}

// Follow takes the steps in order, and fails the test at the first that does not go as the page says.
func (r *Reader) Follow(t testing.TB, steps ...Step) {
	t.Helper()
	for _, step := range steps {
		switch {
		case step.File != "":
			r.save(t, step)
		case step.Running:
			r.leaveRunning(t, step)
		case step.Repeat:
			sandboxtest.Eventually(t, func() error { return r.try(t, step) })
		default:
			must.Succeed(t, r.try(t, step))
		}
	}
}

// Run runs a command in the first terminal. Both of its streams come back as Stdout, in the order in which they were written.
func (r *Reader) Run(t testing.TB, command string) harness.Result {
	t.Helper()
	const saveState = `trap '{ export -p; printf "cd %q\n" "$PWD"; } > "$0"' EXIT` + "\n"
	result := r.Shell.Run(t, "-c", saveState+r.script(command), r.state)
	r.status = result.Code
	return result
}

// script runs a command with the terminal's state, which is in the file $0. set -a exports every variable, so that it is kept.
func (r *Reader) script(command string) string {
	return fmt.Sprintf("exec 2>&1; . \"$0\"; set -a; (exit %d)\n%s", r.status, command)
}

func (r *Reader) save(t testing.TB, step Step) {
	t.Helper()
	folder := r.Shell
	folder.Dir = strings.TrimSpace(r.Run(t, "pwd").Expect(t, 0).Stdout)
	folder.WriteFile(t, step.File, step.Text)
}

func (r *Reader) try(t testing.TB, step Step) error {
	t.Helper()
	result := r.Run(t, step.Text)
	if result.Code != 0 && (step.Output == "" || step.Output == anyOutput) {
		return fmt.Errorf("line %d: %sended with %s", step.Line, step.Text, result)
	}
	return step.compare(result.Stdout)
}

var exportLine = regexp.MustCompile(`(?m)^ *export \w+=.*\n`)

func (r *Reader) leaveRunning(t testing.TB, step Step) {
	t.Helper()
	process := r.Shell.Start(t, "-c", r.script(step.Text), r.state)
	ctx, cancel := context.WithTimeout(t.Context(), 2*sandboxtest.Patience)
	defer cancel()

	step.Output += anyOutput // it goes on printing
	must.Succeed(t, process.Await(ctx, func(context.Context) error { return step.compare(process.Output()) }))
	r.Run(t, strings.Join(exportLine.FindAllString(process.Output(), -1), "")+"true").Expect(t, 0)
}

func (s Step) compare(printed string) error {
	if shows(s.Output, printed) {
		return nil
	}
	return fmt.Errorf("line %d: %sthe page shows:\n%sbut it printed:\n%s", s.Line, s.Text, s.Output, printed)
}
