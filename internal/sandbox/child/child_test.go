package child

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

const parentVariable = "CHILD_TEST_PARENT"

// TestMain also plays a parent, which starts a child that has a child, and then waits to be killed.
func TestMain(m *testing.M) {
	if os.Getenv(parentVariable) == "" {
		os.Exit(m.Run())
	}
	dir, remove, err := TempDir("child-test-")
	if err != nil {
		panic(err)
	}
	defer remove()
	cmd := exec.Command("sh", "-c", `sleep 600 & echo "$0"; wait`, dir)
	cmd.Stdout = os.Stdout
	panic(Run(context.Background(), cmd))
}

func TestAKilledParentLeavesNothingBehind(t *testing.T) {
	parent := exec.Command(os.Args[0])
	parent.Env = append(parent.Environ(), parentVariable+"=1")
	pipe, err := parent.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	dir, err := bufio.NewReader(pipe).ReadString('\n')
	dir = strings.TrimSpace(dir)
	_, absent := os.Stat(dir)
	if err := errors.Join(err, absent, parent.Process.Kill()); err != nil {
		t.Fatal(err)
	}

	// The pipe ends only when the child and the grandchild, which hold it, have.
	deadline := time.Now().Add(time.Minute)
	if err := pipe.(*os.File).SetReadDeadline(deadline); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(pipe); err != nil {
		t.Errorf("a descendant is alive: %v", err)
	}
	_ = parent.Wait()
	for _, err := os.Stat(dir); err == nil; _, err = os.Stat(dir) {
		if time.Now().After(deadline) {
			t.Fatalf("%s is still there", dir)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func TestAwaitQuotesAProgramThatEnded(t *testing.T) {
	p, err := Start(exec.Command("sh", "-c", "echo port is taken >&2; exit 7"))
	if err != nil {
		t.Fatal(err)
	}
	err = p.Await(t.Context(), func(context.Context) error { return errors.New("no answer") })
	if got, want := fmt.Sprint(err), "sh: ended before it was ready (exit status 7)\nport is taken"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRunEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Run(ctx, exec.Command("sleep", "600")); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a cancellation", err)
	}
}
