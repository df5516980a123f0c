// Package realnode runs a package's tests beside a one-node cluster whose containers really run: containerd,
// a kubelet, kube-proxy, CoreDNS and Traefik. It needs root on Linux. Start at [Main] and [Shared].
//
// The test binary runs itself again in new network, mount and PID namespaces. They have no route out, see the
// kernel's settings and cgroups read-only, and end with the tests. So no image can be pulled: see [Node.Image].
package realnode

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

// partsVariable carries the [parts] into the namespaces, as JSON.
const partsVariable = "REALNODE_PARTS"

// cniPlugins is where Debian's containernetworking-plugins puts them.
const cniPlugins = "/usr/lib/cni"

// parts are what has to be fetched or built while there is still a network.
type parts struct {
	Programs map[string]string // paths, by name
	Dir      string            // holds what was built
	Outside  map[string]string // the namespaces that the tests have left, by kind
}

// Main is the TestMain of a package whose tests call [Shared]. Where no node can run, they are [sandboxtest.Missing].
func Main(m *testing.M) {
	if encoded := os.Getenv(partsVariable); encoded != "" {
		exitOn(json.Unmarshal([]byte(encoded), &prepared))
		exitOn(isolate(prepared.Outside))
		os.Exit(m.Run())
	}
	if errUnavailable = Check(); errUnavailable != nil {
		os.Exit(m.Run())
	}
	tests, err := prepareTests(context.Background())
	exitOn(err)
	process, err := child.Start(tests)
	exitOn(err)
	if process.Wait() != nil {
		os.Exit(1) // the tests have said why
	}
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "real node:", err)
		os.Exit(1)
	}
}

// Check says why this machine cannot run a node, or returns nil.
func Check() error {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return errors.New("a real node needs root on Linux")
	}
	for _, name := range []string{"containerd", "ctr", "runc", "busybox", "ip", "nft", "ldd", "unshare", cniPlugins + "/bridge"} {
		if _, err := exec.LookPath(name); err != nil {
			return fmt.Errorf("a real node needs %s; .ci/run lists Debian's packages", name)
		}
	}
	for _, program := range nodePrograms {
		if err := program.Available(); err != nil {
			return err
		}
	}
	if output, err := inNamespaces("true").CombinedOutput(); err != nil {
		return fmt.Errorf("a real node needs namespaces of its own: %w: %s", err, output)
	}
	return nil
}

var nodePrograms = []programs.Program{
	programs.Etcd, programs.Kubelet, programs.CoreDNS, programs.Traefik, programs.Redis, programs.Kubectl, programs.Helm,
}

// inNamespaces makes a command the first process of new namespaces. When it ends, the kernel ends all the others.
func inNamespaces(command ...string) *exec.Cmd {
	flags := []string{"--net", "--mount", "--pid", "--ipc", "--uts", "--fork", "--mount-proc", "--kill-child", "--propagation=private"}
	return exec.Command("unshare", append(flags, command...)...)
}

// prepareTests gives the command that runs this test binary again, in namespaces of its own.
func prepareTests(ctx context.Context) (*exec.Cmd, error) {
	p, err := prepare(ctx)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(p)
	if err != nil {
		return nil, err
	}

	// The shell stays as the first process, because that has to reap the orphans which containerd's shims become.
	tests := inNamespaces(append([]string{"/bin/sh", "-c", `"$@"; exit $?`, "tests"}, os.Args...)...)
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	tests.Env = append(os.Environ(), partsVariable+"="+string(encoded),
		sandboxtest.KubeconfigVariable+"=", // the shared sandbox is out of reach
		harness.BinaryVariable+"="+filepath.Join(p.Dir, currentBinaryFile),
		"GOPROXY=off", "NO_PROXY=*", "no_proxy=*")
	return tests, nil
}

func prepare(ctx context.Context) (p parts, err error) {
	p = parts{Programs: map[string]string{}}
	for _, program := range nodePrograms {
		if p.Programs[program.Name], err = program.Ensure(ctx, os.Stderr); err != nil {
			return p, err
		}
	}
	if p.Outside, err = currentNamespaces(); err != nil {
		return p, err
	}
	return p, p.build(ctx)
}
