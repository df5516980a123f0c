// Package node_test runs Postern's release image, and the applications that it deploys, in real containers.
// All its tests share one node: see package realnode.
package node_test

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/tests/harness/realnode"
)

func TestMain(m *testing.M) { realnode.Main(m) }

func TestTheNodeHasNoRouteOutAndCannotChangeTheKernelsSettings(t *testing.T) {
	t.Parallel()
	realnode.Shared(t)

	var destinations []string
	for route := range strings.Lines(string(must.Get(exec.Command("ip", "route").Output())(t))) {
		destinations = append(destinations, strings.Fields(route)[0])
	}
	if diff := cmp.Diff([]string{"192.0.2.0/24", "198.51.100.0/24"}, destinations); diff != "" {
		t.Errorf("routes: %s", diff)
	}
	const writable = 2 // W_OK
	for _, setting := range []string{"/proc/sys/vm/swappiness", "/proc/sys/kernel/pid_max", "/proc/sys/fs/file-max", "/sys/fs/cgroup"} {
		if err := syscall.Access(setting, writable); !errors.Is(err, syscall.EROFS) && !errors.Is(err, os.ErrPermission) {
			t.Errorf("%s is not read-only (%v)", setting, err)
		}
	}
}
