package cli_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

// A transcript is what a command has written so far.
type transcript struct {
	mutex sync.Mutex
	text  strings.Builder
}

func (s *transcript) Write(text []byte) (int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.text.Write(text)
}

func (s *transcript) String() string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.text.String()
}

// leftOnScreen is what a terminal shows once it has erased the lines that it was told to.
func leftOnScreen(written string) string {
	lines := strings.Split(written, "\r\n")
	for i, line := range lines {
		pieces := strings.Split(line, "\r\x1b[K")
		lines[i] = pieces[len(pieces)-1]
	}
	return strings.Join(lines, "\n")
}

// replayFrom starts a replay of a named pipe, which takes until finish is called. That gives its standard output.
func replayFrom(t *testing.T, name string, stderr io.Writer) (finish func() string) {
	p := harness.New(t)
	must.Succeed(t, syscall.Mkfifo(filepath.Join(p.Dir, name), 0o600))
	var stdout strings.Builder
	command := p.Command("replay", name, "-o", "json")
	command.Stdout, command.Stderr = &stdout, stderr
	process := must.Get(child.Start(command))(t)
	t.Cleanup(process.Kill)

	log := must.Get(os.OpenFile(filepath.Join(p.Dir, name), os.O_WRONLY, 0))(t)
	must.Get(log.WriteString("{\"uid\": \"cut\n"))(t)
	return func() string {
		must.Succeed(t, log.Close())
		_ = process.Wait() // it has nothing to replay, and says so
		return stdout.String()
	}
}

func TestProgressShowsOnlyOnATerminalAndLeavesNothingThere(t *testing.T) {
	t.Parallel()
	const name = "a\x1b[2J\nb.log"
	screen, terminal, err := pty.Open()
	must.Succeed(t, err)
	defer screen.Close()
	var shown, piped transcript
	var copying sync.WaitGroup
	copying.Go(func() { _, _ = io.Copy(&shown, screen) }) // it ends with an error when the terminal is closed

	finishInPipe := replayFrom(t, name, &piped)
	finishOnTerminal := replayFrom(t, name, terminal)
	must.Succeed(t, terminal.Close())
	sandboxtest.Eventually(t, func() error {
		if !strings.Contains(shown.String(), "s  replaying a\uFFFD[2J b.log: 0 decisions") {
			return fmt.Errorf("the terminal has %q", shown.String())
		}
		return nil
	})
	if onTerminal, inPipe := finishOnTerminal(), finishInPipe(); onTerminal != inPipe || !strings.HasPrefix(inPipe, "{") {
		t.Errorf("the JSON is %q beside a terminal, and %q beside a pipe", onTerminal, inPipe)
	}
	copying.Wait()

	if got, want := leftOnScreen(shown.String()), piped.String(); got != want || strings.Contains(want, "\x1b") || want == "" {
		t.Errorf("the terminal is left with %q, and the pipe got %q", got, want)
	}
}
