package cli_test

import (
	"fmt"
	"io"
	"net"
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

func (s *transcript) await(t *testing.T, text string) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		if !strings.Contains(s.String(), text) {
			return fmt.Errorf("the terminal has %q, and not %q", s, text)
		}
		return nil
	})
}

// openTerminal also gives a function that waits until all have closed the terminal, and shown is whole.
func openTerminal(t *testing.T) (terminal *os.File, shown *transcript, awaitEnd func()) {
	screen, terminal, err := pty.Open()
	must.Succeed(t, err)
	t.Cleanup(func() { _ = screen.Close() })
	shown = new(transcript)
	var copying sync.WaitGroup
	copying.Go(func() { _, _ = io.Copy(shown, screen) }) // it ends with an error when the terminal is closed
	return terminal, shown, copying.Wait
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
	terminal, shown, awaitEnd := openTerminal(t)
	var piped transcript

	finishInPipe := replayFrom(t, name, &piped)
	finishOnTerminal := replayFrom(t, name, terminal)
	must.Succeed(t, terminal.Close())
	shown.await(t, "s  replaying a\uFFFD[2J b.log: 0 decisions")
	if onTerminal, inPipe := finishOnTerminal(), finishInPipe(); onTerminal != inPipe || !strings.HasPrefix(inPipe, "{") {
		t.Errorf("the JSON is %q beside a terminal, and %q beside a pipe", onTerminal, inPipe)
	}
	awaitEnd()

	if got, want := leftOnScreen(shown.String()), piped.String(); got != want || strings.Contains(want, "\x1b") || want == "" {
		t.Errorf("the terminal is left with %q, and the pipe got %q", got, want)
	}
}

// The plugin takes long enough for progress to be due, and the apiserver never answers.
const askingKubeconfig = `current-context: c
contexts: [{name: c, context: {cluster: c, user: c}}]
clusters: [{name: c, cluster: {server: "https://%s"}}]
users:
- name: c
  user:
    exec:
      command: /bin/sh
      args:
      - -c
      - |
        printf 'Code: ' >&2; /bin/sleep 2; echo given >&2
        echo '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "t"}}'
`

func TestAnySlowCommandShowsProgressButNotOverACredentialPluginsQuestion(t *testing.T) {
	t.Parallel()
	silent := must.Get(net.Listen("tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { _ = silent.Close() })
	p := harness.New(t)
	terminal, shown, _ := openTerminal(t)
	command := p.Command("status", "--kubeconfig", p.WriteFile(t, "kubeconfig", fmt.Sprintf(askingKubeconfig, silent.Addr())))
	command.Stderr = terminal
	t.Cleanup(must.Get(child.Start(command))(t).Kill)
	must.Succeed(t, terminal.Close())

	shown.await(t, "Code: given\r\n\r\x1b[K")
	shown.await(t, "s  working")
}
