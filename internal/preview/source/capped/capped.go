// Package capped runs a renderer in a child process whose time and memory are capped, and which ends with its
// request and with this process. Go cannot stop a goroutine or limit its memory, so that takes a process.
// Start at [Run] for another program, and at [Converse] for code that is linked into this one.
package capped

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"time"

	"postern.dev/postern/internal/config/memory"
	"postern.dev/postern/internal/fault"
)

// slots bounds the children that run at once. It is more than most machines have cores for,
// so that a few renders that use all their time do not hold up the rest.
var slots = make(chan struct{}, 6)

// Run runs a command made with exec.Command. If the command was stopped, the error has a fault.Kind and says why;
// otherwise it is the command's own, such as an *exec.ExitError.
func Run(ctx context.Context, command *exec.Cmd, timeout time.Duration) error {
	return inSlot(ctx, func() error { return supervise(ctx, command, timeout, command.Wait) })
}

func inSlot(ctx context.Context, run func() error) error {
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
		return run()
	case <-ctx.Done():
		return fault.Overloaded.Errorf("%d other renders are running; try again: %w", cap(slots), ctx.Err())
	}
}

// supervise starts a command and holds it to the caps until wait, which must reap it, returns.
func supervise(ctx context.Context, command *exec.Cmd, timeout time.Duration, wait func() error) error {
	limit := memory.ForRenders()
	// Both renderers are Go programs, which then collect their garbage before it counts against them.
	command.Env = append(command.Environ(), fmt.Sprintf("GOMEMLIMIT=%d", limit/4*3), "GOMAXPROCS=2")
	command.WaitDelay = time.Second
	endWithParent(command)

	// To Linux the parent is the thread that started the child, so no other goroutine may take that thread and end it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := command.Start(); err != nil {
		return fault.Unavailable.Errorf("cannot start the renderer: %w", err)
	}

	finished, stopped := make(chan struct{}), make(chan error)
	go func() {
		cause := watch(ctx, command.Process.Pid, timeout, limit, finished)
		if cause != nil {
			_ = command.Process.Kill() // It fails only if the process has ended.
		}
		stopped <- cause
	}()
	err := wait()
	close(finished)
	return cmp.Or(<-stopped, err)
}

// A process can touch about 2 MiB of new memory in a millisecond, so it passes its limit by little.
const watchInterval = 5 * time.Millisecond

// watch returns the reason to stop a process, or nil once it has finished. It measures memory because no rlimit holds
// a Go program to a size: RLIMIT_AS counts what it only reserves, and RLIMIT_DATA lets one allocation of any size through.
func watch(ctx context.Context, pid int, timeout time.Duration, limit int64, finished <-chan struct{}) error {
	defer children.forget(pid)
	expired := time.After(timeout)
	ticks := time.Tick(watchInterval)
	for {
		select {
		case <-finished:
			return nil
		case <-ctx.Done():
			return fmt.Errorf("the call ended while the manifests were being rendered: %w", ctx.Err())
		case <-expired:
			return fault.TooLarge.Errorf("it takes longer than %s to render", timeout)
		case <-ticks:
			if err := children.record(pid, residentBytes(pid), limit); err != nil {
				return err
			}
		}
	}
}
