package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"postern.dev/postern/internal/identity/terminal"
)

const (
	// progressDelay spares a quick command any progress.
	progressDelay    = 500 * time.Millisecond
	progressInterval = 100 * time.Millisecond

	eraseLine = "\r\x1b[K"
	// A line that wrapped could not be erased, so the terminal is told to cut it at its edge.
	wrapOff, wrapOn = "\x1b[?7l", "\x1b[?7h"
)

// A progress is one line on the terminal that says what a long command is doing, and for how long it has been at it.
// It makes way for all other output. A nil one, which is what a command has off a terminal, shows nothing.
type progress struct {
	terminal io.Writer

	mutex   sync.Mutex
	text    string
	started time.Time
	timer   *time.Timer // nil while there is nothing to show
	drawn   string
	// midLine is set while other output has left a line unfinished, which drawing would erase.
	midLine bool
	pauses  int
}

// useTerminal gives the command its progress, if standard error is a terminal that can erase a line.
func (c *cli) useTerminal(ctx context.Context) context.Context {
	if !isTerminal(c.Stderr) || os.Getenv("TERM") == "dumb" {
		return ctx
	}
	c.progress = &progress{terminal: c.Stderr}
	c.Stderr = sharedTerminal{c.Stderr, c.progress}
	if isTerminal(c.Stdout) {
		c.Stdout = sharedTerminal{c.Stdout, c.progress}
	}
	stdin, isFile := c.Stdin.(*os.File)
	c.Stdin = &sharedInput{stream: c.Stdin, progress: c.progress, typed: isFile && isTerminal(stdin)}
	return terminal.WithPause(ctx, c.progress.pause)
}

// show replaces the text. The first call starts the clock.
func (p *progress) show(format string, arguments ...any) {
	if p == nil {
		return
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.text = fmt.Sprintf(format, arguments...)
	if p.timer == nil {
		p.started, p.timer = time.Now(), time.AfterFunc(progressDelay, p.draw)
	}
}

// end erases the line, until the next show.
func (p *progress) end() {
	if p == nil {
		return
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.timer != nil {
		p.timer.Stop()
		p.timer = nil
	}
	p.erase()
}

// pause erases the line, and keeps it away until resume is called.
func (p *progress) pause() (resume func()) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.pauses++
	p.erase()
	return func() {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.pauses--
	}
}

func (p *progress) draw() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.timer == nil {
		return
	}
	p.timer.Reset(progressInterval)

	line := fmt.Sprintf("%4ds  %s", int(time.Since(p.started).Seconds()), printable(oneLine(p.text)))
	if line != p.drawn && !p.midLine && p.pauses == 0 {
		p.drawn = line
		fmt.Fprint(p.terminal, eraseLine+wrapOff+line+wrapOn)
	}
}

func (p *progress) erase() {
	if p.drawn != "" {
		p.drawn = ""
		fmt.Fprint(p.terminal, eraseLine)
	}
}

// A sharedTerminal is a stream to the terminal that a progress is drawn on.
type sharedTerminal struct {
	stream   io.Writer
	progress *progress
}

func (t sharedTerminal) Write(text []byte) (int, error) {
	t.progress.mutex.Lock()
	defer t.progress.mutex.Unlock()
	if len(text) > 0 {
		t.progress.erase()
		t.progress.midLine = !bytes.HasSuffix(text, []byte("\n"))
	}
	return t.stream.Write(text)
}

// A sharedInput is standard input. It pauses a progress while somebody may be typing:
// either the input itself, or an answer to the program that has yet to write it.
type sharedInput struct {
	stream       io.Reader
	progress     *progress
	typed, begun bool
}

func (in *sharedInput) Read(buffer []byte) (int, error) {
	if in.typed || !in.begun {
		in.begun = true
		defer in.progress.pause()()
	}
	return in.stream.Read(buffer)
}
