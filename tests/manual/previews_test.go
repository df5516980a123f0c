package manual

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

func TestThePreviewTutorialGoesAsItSays(t *testing.T) {
	t.Parallel()
	reader := NewReader(t)

	// The page starts in a clone, with fake-github installed.
	must.Succeed(t, os.Symlink(sandboxtest.Repository(t, "examples"), filepath.Join(reader.Shell.Dir, "examples")))
	reader.Shell = reader.Shell.With("INSTALLED", filepath.Dir(harness.Build(t, "examples/fake-github")))
	reader.Run(t, `PATH=$INSTALLED:$PATH`).Expect(t, 0)

	// The page's port may be taken.
	port := must.Get(loopback.FreePort())(t)
	reader.Shell = reader.Shell.With("FAKE_GITHUB_PORT", strconv.Itoa(port))
	move := strings.NewReplacer("127.0.0.1:8070", loopback.Address(port))
	for _, step := range Read(t, "docs/previews/tutorial.md") {
		step.Text, step.Output = move.Replace(step.Text), move.Replace(step.Output)
		reader.Follow(t, step)
	}
}
