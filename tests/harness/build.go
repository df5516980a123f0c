package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

// BinaryVariable names a postern binary that is already built. `./task test` sets it.
const BinaryVariable = "SANDBOX_BINARY"

// Binary returns the path of the postern binary.
func Binary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv(BinaryVariable); path != "" {
		return path
	}
	return Build(t, "cmd/postern")
}

var builds sync.Map // a package's folder, to the func() error that builds it once

// Build builds a main package of the repository, such as "examples/runner", and returns the
// program's path. That is under bin/, so that an unchanged program is not even linked again.
func Build(t testing.TB, folder string) string {
	t.Helper()
	root := sandboxtest.Repository(t)
	path := filepath.Join(root, "bin", "test", folder)
	build, _ := builds.LoadOrStore(folder, sync.OnceValue(func() error {
		cmd := exec.Command("go", "build", "-C", root, "-trimpath", "-o", path, "./"+folder)
		cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0") // as bin/postern is built, so that its compiled packages serve
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("build %s: %w\n%s", folder, err, output)
		}
		return nil
	}))
	must.Succeed(t, build.(func() error)())
	return path
}
