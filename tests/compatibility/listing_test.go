// Package compatibility_test holds Postern to its two promises: a program written against the first release keeps working,
// and what that release stored still opens. Start at listing_test.go for the first, and at upgrade_test.go for the second.
//
// All that is in testdata/released was written by the code of commit 0c89641, and is never edited. To record more from it:
//
//	git worktree add /tmp/released 0c89641
//	go test ./tests/compatibility -run TestTheFlags -record /tmp/released
package compatibility_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

var recordFrom = flag.String("record", "", "write testdata/released from the checkout in this `folder`, instead of testing")

func recording() bool { return *recordFrom != "" }

func releasedPath(name string) string { return filepath.Join("testdata", "released", name) }

func readReleased(t *testing.T, name string) string {
	t.Helper()
	return string(must.Get(os.ReadFile(releasedPath(name)))(t))
}

func writeReleased(t *testing.T, name, text string) {
	t.Helper()
	must.Succeed(t, os.WriteFile(releasedPath(name), []byte(text), 0o644))
}

// A listing is a set of facts about a public surface, one to a line. Each is worded so that a compatible change only adds lines.
type listing []string

func (l *listing) add(words ...string) { *l = append(*l, strings.Join(words, " ")) }

func (l *listing) sorted() []string { return slices.Compact(slices.Sorted(slices.Values(*l))) }

// expectAll fails for each released fact that no longer holds.
func (l *listing) expectAll(t *testing.T, released []string) {
	t.Helper()
	today := l.sorted()
	for _, fact := range released {
		if _, holds := slices.BinarySearch(today, fact); !holds {
			t.Errorf("removed or changed since the release: %s", fact)
		}
	}
}

// expectReleased is expectAll for the listing that was recorded under a name.
func (l *listing) expectReleased(t *testing.T, name string) {
	t.Helper()
	if recording() {
		writeReleased(t, name, strings.Join(l.sorted(), "\n")+"\n")
	}
	l.expectAll(t, strings.Split(strings.TrimSpace(readReleased(t, name)), "\n"))
}

// goTool runs the go command in the checkout that is being tested or recorded.
func goTool(t *testing.T, arguments ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", arguments...)
	cmd.Dir = sandboxtest.Repository(t)
	if recording() {
		cmd.Dir = *recordFrom
	}
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0") // as the binary is built, so that its compiled packages serve
	cmd.Stderr = &stderr

	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", strings.Join(arguments, " "), err, &stderr)
	}
	return string(output)
}

func build(t *testing.T, source string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "postern")
	goTool(t, "build", "-trimpath", "-ldflags=-s -w", "-o", binary, source)
	return binary
}

// newPostern is the binary that is being tested or recorded.
func newPostern(t *testing.T) harness.Postern {
	t.Helper()
	p := harness.New(t)
	if recording() {
		p.Binary = build(t, "./cmd/postern")
	}
	return p
}
