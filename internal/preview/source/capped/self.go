package capped

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"postern.dev/postern/internal/fault"
)

const (
	// jobVariable tells a copy of this program which job it was started for.
	jobVariable = "POSTERN_CHILD_JOB"
	// greeting ends whatever the program's other packages printed while they were initialised.
	greeting = "postern: the child is ready\n"
)

// A Conversation is one side of the exchange between a parent and its child.
type Conversation func(from io.Reader, to io.Writer) error

// ServeIfChild does a job and exits, if this process was started for that job by [Converse]. Call it from an init
// function: that runs in every program that links the job, before a user's main or a package's tests can begin.
func ServeIfChild(job string, serve Conversation) {
	if os.Getenv(jobVariable) != job {
		return
	}
	parent := os.Stdout
	os.Stdout = os.Stderr // A library that prints must not join the conversation.
	if _, err := io.WriteString(parent, greeting); err != nil {
		os.Exit(1)
	}
	if err := serve(os.Stdin, parent); err != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

// Converse starts a copy of this program for a job, talks to it, and then ends it. The error is talk's, unless the
// child was stopped. What the child logs is dropped, since a library's last words may quote a Secret.
func Converse(ctx context.Context, job string, timeout time.Duration, talk Conversation) error {
	program, err := executable()
	if err != nil {
		return fault.Unavailable.Errorf("cannot find this program, to start the renderer: %w", err)
	}
	command := &exec.Cmd{Path: program, Args: []string{"postern-" + job}}
	// A user's packages are initialised in the child too, and may need their variables.
	command.Env = append(os.Environ(), jobVariable+"="+job)

	return inSlot(ctx, func() error {
		to, err := command.StdinPipe()
		if err != nil {
			return err
		}
		from, err := command.StdoutPipe()
		if err != nil {
			return err
		}
		return supervise(ctx, command, timeout, func() error {
			defer end(command)
			return afterGreeting(bufio.NewReader(from), to, talk)
		})
	})
}

func afterGreeting(from *bufio.Reader, to io.Writer, talk Conversation) error {
	for {
		line, err := from.ReadString('\n')
		if err != nil {
			return fault.Unavailable.Errorf("the renderer, a copy of this program, ended while its packages were being initialised")
		}
		if strings.HasSuffix(line, greeting) {
			return talk(from, to)
		}
	}
}

// end reaps a child that has said all that it will. How it ends no longer matters.
func end(command *exec.Cmd) {
	_ = command.Process.Kill()
	_ = command.Wait()
}
