package harness

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

// CleanClone copies what a commit of the working tree would hold, so that a
// missing file shows before it is committed. The clone is alone in its parent folder.
func CleanClone(t testing.TB) string {
	t.Helper()
	root, clone := sandboxtest.Repository(t), filepath.Join(t.TempDir(), "postern")
	listed, err := exec.CommandContext(t.Context(), "git", "-C", root, "ls-files", "-z", "--cached", "--others", "--exclude-standard").Output()
	if err != nil {
		sandboxtest.Missing(t, "this is not a Git checkout: %v", err)
	}
	for name := range strings.SplitSeq(strings.TrimSuffix(string(listed), "\x00"), "\x00") {
		copyFile(t, filepath.Join(root, name), filepath.Join(clone, name))
	}
	return clone
}

func copyFile(t testing.TB, from, to string) {
	t.Helper()
	info, err := os.Stat(from)
	if errors.Is(err, os.ErrNotExist) {
		return // deleted, and not yet committed
	}
	must.Succeed(t, err)
	data, err := os.ReadFile(from)
	must.Succeed(t, errors.Join(err, os.MkdirAll(filepath.Dir(to), 0o755), os.WriteFile(to, data, info.Mode())))
}
