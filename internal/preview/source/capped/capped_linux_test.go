package capped

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
)

func init() { //nolint:gochecknoinits // a child is served before the tests' flags are read
	if os.Getenv(jobVariable) != "" {
		fmt.Print("what a user's package prints, with no end of line")
	}
	// This job stands for a gateway in the middle of a render, and says which process is the renderer.
	ServeIfChild("gateway", func(_ io.Reader, to io.Writer) error {
		renderer := exec.Command("sh", "-c", "echo $$; exec sleep 120")
		renderer.Stdout = to
		return Run(context.Background(), renderer, time.Hour)
	})
}

func running(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err == nil && !strings.Contains(string(status), "zombie")
}

func TestARendererEndsWithAKilledGateway(t *testing.T) {
	var renderer int
	must.Succeed(t, Converse(t.Context(), "gateway", time.Minute, func(from io.Reader, _ io.Writer) error {
		_, err := fmt.Fscanln(from, &renderer)
		if err == nil && !running(renderer) {
			err = errors.New("the renderer never ran")
		}
		return err // Converse now sends the gateway SIGKILL.
	}))
	for deadline := time.Now().Add(time.Minute); running(renderer); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the renderer runs on")
		}
	}
}

func TestAChildEndsWithItsRequest(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := Converse(ctx, "gateway", time.Minute, func(from io.Reader, _ io.Writer) error {
		cancel()
		_, err := io.Copy(io.Discard, from)
		return err
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestWhenChildrenPassTheLimitTogetherOnlyTheLargestStops(t *testing.T) {
	u := usage{bytes: map[int]int64{}}
	for _, step := range []struct {
		pid  int
		size int64
		want fault.Kind
	}{{1, 80, ""}, {2, 30, ""}, {1, 80, fault.Overloaded}, {3, 101, fault.TooLarge}} {
		if err := u.record(step.pid, step.size, 100); fault.KindOf(err) != step.want {
			t.Errorf("%+v: got %v", step, err)
		}
	}
}
