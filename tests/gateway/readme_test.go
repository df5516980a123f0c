package gateway_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

// The whole suite cannot run inside itself. This small package stands for it, since it takes a
// Redis from the test task's set-up.
var someTests = []string{"test", "--", "./internal/sandbox/sandboxtest", "-v", "-vet=off"}

// newcomer is a machine with a clone, an empty program cache and a bare PATH.
type newcomer struct {
	clone, bin string
	env        []string
}

// The shell's and the C compiler's tools, and Go.
const basics = "go gofmt sh uname dirname head tail grep mkdir mktemp mv rm sleep gcc cc as ld"

func newNewcomer(t *testing.T, clone string) newcomer {
	home := t.TempDir()
	n := newcomer{clone: clone, bin: filepath.Join(home, "bin")}
	must.Succeed(t, os.Mkdir(n.bin, 0o755))
	for name := range strings.FieldsSeq(basics) {
		if path, err := exec.LookPath(name); err == nil {
			n.give(t, name, path)
		}
	}
	// Go's build cache would move with the program cache, and everything would compile again.
	goCache, err := exec.Command("go", "env", "GOCACHE").Output()
	must.Succeed(t, err)
	n.env = append(os.Environ(), "PATH="+n.bin, "XDG_CACHE_HOME="+filepath.Join(home, "cache"), "GOCACHE="+strings.TrimSpace(string(goCache)),
		"CI=", "KUBEBUILDER_ASSETS=")
	n.env = slices.DeleteFunc(n.env, func(v string) bool {
		return strings.HasPrefix(v, sandboxtest.KubeconfigVariable+"=") || strings.HasPrefix(v, harness.BinaryVariable+"=")
	})
	return n
}

func (n newcomer) give(t *testing.T, name, path string) {
	must.Succeed(t, os.Symlink(path, filepath.Join(n.bin, name)))
}

// spare gives the machine programs that would take it long to compile or install.
func (n newcomer) spare(t *testing.T, compiled ...programs.Program) {
	for _, program := range compiled {
		n.give(t, program.Name, sandboxtest.Program(t, program))
	}
}

func (n newcomer) task(t *testing.T, args ...string) harness.Result {
	t.Helper()
	var output bytes.Buffer
	cmd := exec.Command("./task", args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = n.clone, n.env, &output, &output
	if err := child.Run(t.Context(), cmd); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return harness.Result{Code: cmd.ProcessState.ExitCode(), Stdout: output.String()}
}

var wholeStory = []string{"baseline/privileged", teamLabel + "=unknown", " ready\nNamespace:", " torn_down\n", "That is all"}

// The two machines take turns at one clone, because linking its programs is most of the cost.
func TestTheREADMEsCommandsFromACleanClone(t *testing.T) {
	t.Parallel()
	clone := harness.CleanClone(t)

	t.Run("with micromamba", func(t *testing.T) {
		micromamba, err := exec.LookPath("micromamba")
		if err != nil {
			sandboxtest.Missing(t, "micromamba is not on PATH")
		}
		n := newNewcomer(t, clone)
		n.give(t, "micromamba", micromamba)
		n.spare(t, programs.Kro, programs.Gatekeeper, programs.LambdaEmulator)
		n.spare(t, programs.CfnLint, programs.Helm, programs.Kubectl, programs.Conftest, programs.Kyverno)
		// A test stays on this machine: micromamba installs from the packages that `./task test` downloaded.
		n.env = append(n.env, "MAMBA_OFFLINE=true", "GOPROXY=off")

		n.task(t, "demo").Expect(t, 0, append(wholeStory, "installing Task", "installing etcd from conda-forge", "Deployment/web")...)
		n.task(t, someTests...).Expect(t, 0, "installing redis-server from conda-forge", "Redis is real", "PASS")
	})

	t.Run("without micromamba", func(t *testing.T) {
		n := newNewcomer(t, clone)
		n.spare(t, programs.Kro, programs.Gatekeeper, programs.LambdaEmulator, programs.Etcd, programs.APIServer, programs.ControllerManager)
		task, err := exec.Command(sandboxtest.Repository(t, "task"), "which").Output()
		must.Succeed(t, err)
		n.give(t, "task", strings.TrimSpace(string(task)))
		n.env = append(n.env, "GOPROXY=off")

		mine := filepath.Join(t.TempDir(), "my manifests.yaml")
		must.Succeed(t, os.WriteFile(mine, []byte(configMap), 0o600))
		n.task(t, "demo", "--", mine).Expect(t, 0, append(wholeStory, mine)...)
		lenient := n.task(t, someTests...).Expect(t, 0,
			"there is no ../shared", "notice: tests will use miniredis", "skipped, because helm is not installed", "using miniredis", "PASS")

		// CI stops at the first part that is missing, so it is given those that come before the programs.
		if strings.Contains(lenient.Stdout, "the race detector is off") {
			sandboxtest.Missing(t, "there is no C compiler")
		}
		must.Succeed(t, os.Mkdir(filepath.Join(clone, "..", "shared"), 0o755))
		n.env = append(n.env, "CI=true")
		if strict := n.task(t, someTests...); strict.Code == 0 || !strings.Contains(strict.Stdout, "testenv: redis-server is not installed") {
			t.Errorf("in CI, a missing program gives %s", strict)
		}
	})
}

// This one downloads and compiles Task, Kubernetes, etcd, kro, Gatekeeper and the Lambda emulator.
func TestWithOnlyGo(t *testing.T) {
	if os.Getenv("SANDBOX_COLD") == "" {
		t.Skip("it takes many minutes; run ./task test:cold")
	}
	n := newNewcomer(t, harness.CleanClone(t))
	t.Log(n.task(t, "demo").Expect(t, 0, append(wholeStory, "compiling Task", "compiling kube-apiserver")...))
	t.Log(n.task(t, someTests...).Expect(t, 0, "compiling kro-controller", "using miniredis", "PASS"))
}
