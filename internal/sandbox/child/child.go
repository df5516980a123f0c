// Package child runs programs that cannot outlive this process, even when it is killed.
//
// Each one shares a process group with a small shell, its guard, which blocks on a pipe from
// us. However we end, the kernel closes the pipe and the guard kills the group. Unlike
// Pdeathsig, this works on macOS and also covers grandchildren. Start at [Start].
package child

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// Process is a running program.
type Process struct {
	name   string
	cmd    *exec.Cmd
	output *tail
	done   chan struct{}
	err    error
}

// Start starts cmd. Whichever of its outputs is unset is kept for [Process.Output].
func Start(cmd *exec.Cmd) (*Process, error) {
	guard, err := startGuard("kill -s KILL 0")
	if err != nil {
		return nil, err
	}
	p := &Process{name: filepath.Base(cmd.Path), cmd: cmd, output: &tail{}, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = p.output
	}
	if cmd.Stderr == nil {
		cmd.Stderr = p.output
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: guard.cmd.Process.Pid}
	cmd.WaitDelay = time.Second // a grandchild may hold the output open
	if err := cmd.Start(); err != nil {
		guard.release()
		return nil, fmt.Errorf("start %s: %w", p.name, err)
	}
	go func() {
		defer close(p.done)
		if err := cmd.Wait(); !errors.Is(err, exec.ErrWaitDelay) {
			p.err = err
		}
		guard.release()
	}()
	return p, nil
}

// Run runs cmd to its end, or kills it when ctx ends. An error quotes its last output.
func Run(ctx context.Context, cmd *exec.Cmd) error {
	p, err := Start(cmd)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		p.Kill()
		return context.Cause(ctx)
	case <-p.done:
		if p.err != nil {
			return p.explain(p.err)
		}
		return nil
	}
}

// Await polls ready until it returns nil. It gives up when the program or ctx ends.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	for started := time.Now(); ; {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		// The pause is a twentieth of the wait so far, so that benchmarks can time a start.
		pause := min(max(time.Since(started)/20, 5*time.Millisecond), 200*time.Millisecond)
		select {
		case <-p.done:
			return p.explain(fmt.Errorf("ended before it was ready (%s)", p.cmd.ProcessState))
		case <-ctx.Done():
			return p.explain(fmt.Errorf("not ready: %w: %w", context.Cause(ctx), err))
		case <-time.After(pause):
		}
	}
}

// PID returns the program's process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal to the program alone.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Kill ends the program and all that it started, and waits for that.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if it has already ended
	<-p.done
}

// Done is closed when the program has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the program to end and returns what [exec.Cmd.Wait] did.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Output returns what the program has printed: at least the last mebibyte.
func (p *Process) Output() string { return p.output.String() }

func (p *Process) explain(err error) error {
	return fmt.Errorf("%s: %w\n%s", p.name, err, p.output.lastLines(12))
}

// TempDir makes a private folder that is removed by remove, or else when this process ends.
func TempDir(pattern string) (dir string, remove func(), err error) {
	if dir, err = os.MkdirTemp("", pattern); err != nil {
		return "", nil, err
	}
	// The second try is for a child that was still writing there as it was killed.
	guard, err := startGuard(`rm -rf "$1" || { sleep 1; rm -rf "$1"; }`, dir)
	if err != nil {
		return "", nil, errors.Join(err, os.Remove(dir))
	}
	return dir, sync.OnceFunc(guard.release), nil
}

// guard is a shell that runs a script once its standard input is closed.
type guard struct {
	cmd  *exec.Cmd
	pipe io.Closer
}

func startGuard(script string, args ...string) (*guard, error) {
	// The kernel sends HUP to an orphaned group that has a stopped member.
	cmd := exec.Command("/bin/sh", append([]string{"-c", "trap '' HUP INT TERM; read -r _; " + script, "postern-guard"}, args...)...)
	cmd.Env = []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start a guard process: %w", err)
	}
	return &guard{cmd: cmd, pipe: pipe}, nil
}

func (g *guard) release() {
	_ = g.pipe.Close()
	_ = g.cmd.Wait() // a guard that kills its group kills itself too
}
