package sandboxtest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/programs"
)

// Patience is how long [Eventually] waits. It is generous, because only a failure uses it up.
const Patience = 2 * time.Minute

// Eventually calls check until it returns nil, and else fails the test with its last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 20 * time.Millisecond; ; pause = min(pause*3/2, 500*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still, after %s: %v", Patience, err)
		}
		time.Sleep(pause)
	}
}

// InCI reports whether CI=true, where a test must not do without a real part.
func InCI() bool { return os.Getenv("CI") == "true" }

// Missing skips the test for want of something, or in CI fails it.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if InCI() {
		t.Fatalf("CI=true, and %s", fmt.Sprintf(format, args...))
	}
	t.Skipf(format, args...)
}

// Program returns the path of a program, installing it if need be. Without it the test is [Missing].
func Program(t testing.TB, program programs.Program) string {
	t.Helper()
	path, err := program.Ensure(t.Context(), os.Stderr)
	if errors.Is(err, programs.ErrUnavailable) {
		Missing(t, "%v", err)
	}
	must.Succeed(t, err)
	return path
}

// Repository returns a path within the repository.
func Repository(t testing.TB, elements ...string) string {
	t.Helper()
	dir, err := os.Getwd()
	must.Succeed(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "internal", "sandbox", "sandboxtest")); err == nil {
			return filepath.Join(append([]string{dir}, elements...)...)
		}
	}
	t.Fatal("the test does not run inside the repository")
	return ""
}

// SharedFile returns a path within the folder "shared" beside the repository, which holds other
// projects' manifests. Without that folder the test is [Missing].
func SharedFile(t testing.TB, elements ...string) string {
	t.Helper()
	dir := Repository(t, "..", "shared")
	if _, err := os.Stat(dir); err != nil {
		Missing(t, "there is no ../shared beside the repository")
	}
	return filepath.Join(append([]string{dir}, elements...)...)
}

// FreePort returns a loopback port that nothing listens on.
func FreePort(t testing.TB) int {
	t.Helper()
	port, err := loopback.FreePort()
	must.Succeed(t, err)
	return port
}
