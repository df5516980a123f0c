// Package cli_test runs the commands that belong to no one function, and checks what all commands share.
package cli_test

import (
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"postern.dev/postern/tests/harness"
)

func TestVersion(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.WriteFile(t, "postern.yaml", "broken: [") // which it has no need to read
	var got struct{ Version, Go, Platform string }
	p.Run(t, "version", "-o", "json").Expect(t, 0).Decode(t, &got)
	if got.Version == "" || !strings.HasPrefix(got.Go, "go1.") || got.Platform != runtime.GOOS+"/"+runtime.GOARCH {
		t.Errorf("got %+v", got)
	}
	p.Run(t, "version").Expect(t, 0, "postern "+got.Version+" (")
	p.Run(t, "--version").Expect(t, 0, got.Version)
}

func TestHelpListsACommandsOwnFlagsBeforeItsSettings(t *testing.T) {
	t.Parallel()
	own, settings, _ := strings.Cut(harness.New(t).Run(t, "scan", "--help").Expect(t, 0).Stdout, "\nSettings (")
	if !strings.Contains(own, "  --skip-owned  ") || strings.Contains(own, "--kubeconfig") || !strings.Contains(settings, "--kubeconfig") {
		t.Errorf("its own flags:\n%s\nits settings:\n%s", own, settings)
	}
}

var listedCommand = regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`)

func TestEveryCommandsHelpShowsAnExample(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.Run(t, "--help").Expect(t, 0, "\n  teardown  ")
	expectExamples(t, p)
}

// expectExamples leaves it to a group's commands to show them.
func expectExamples(t *testing.T, p harness.Postern, command ...string) {
	help := p.Run(t, slices.Concat([]string{"help"}, command)...).Expect(t, 0).Stdout
	if _, examples, _ := strings.Cut(help, "Examples:\n"); !strings.Contains(help, "[command]") {
		if !strings.Contains(examples, "postern "+strings.Join(command, " ")) {
			t.Errorf("the help of %q has no example of it:\n%s", command, help)
		}
		return
	}
	for _, match := range listedCommand.FindAllStringSubmatch(help, -1) {
		if name := match[1]; name != "help" && name != "completion" {
			expectExamples(t, p, append(command, name)...)
		}
	}
}

func TestBadUsageExitsWith2AndPointsToHelp(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	for line, says := range map[string][]string{
		"provison":                      {`unknown command "provison"`, "Did you mean this?", "provision", "See 'postern --help'."},
		"help provison":                 {`unknown command "provison"`},
		"completion powershel":          {`unknown command "powershel"`},
		"run sumbit":                    {`unknown command "sumbit"`, "See 'postern run --help'."},
		"status --wiat":                 {"unknown flag: --wiat", "See 'postern status --help'."},
		"check --policy policy":         {"unknown flag: --policy; did you mean --policies?\n"},
		"check --zebra":                 {"unknown flag: --zebra\n"},
		"logs":                          {"received 0", "Usage: postern logs ID [OBJECT]"},
		"tick now":                      {`"now"`, "See 'postern tick --help'."},
		"version -o yaml":               {`"yaml" is not one of text, json`},
		"dev --sandbox --kubeconfig k":  {"kubeconfig", "sandbox"},
		"serve --request-timeout soon":  {"request-timeout", `"soon" is not a duration`},
		"serve --functions mutate,mute": {"functions", `"mute"`},
	} {
		if result := p.Run(t, strings.Fields(line)...).Expect(t, 2, says...); result.Stdout != "" {
			t.Errorf("%s printed to standard output: %s", line, result)
		}
	}
}

func TestAFailureIsAlsoAProblemDocumentAndExitsByItsKind(t *testing.T) {
	t.Parallel()
	onCluster, alone := harness.OnCluster(t), harness.New(t)
	for _, c := range []struct {
		p          harness.Postern
		line, kind string
		code       int
	}{
		{onCluster, "status shop-1-abcdef", "not-found", 1},
		{alone, "status --config absent.yaml", "invalid", 2},
		{alone, "status", "unavailable", 3},
	} {
		var problem struct{ Type, Detail string }
		result := c.p.Run(t, strings.Fields(c.line+" -o json")...).Expect(t, c.code)
		result.Decode(t, &problem)
		if problem.Type != "urn:postern:problem:"+c.kind || !strings.Contains(result.Stderr, "postern: "+problem.Detail+"\n") {
			t.Errorf("%s gave %s", c.line, result)
		}
	}
}

func TestServeDoesNotStartWithASecretThatCannotWork(t *testing.T) {
	t.Parallel()
	p := harness.New(t).With("POSTERN_LISTEN", "127.0.0.1:0")
	p.Run(t, "serve", "--api-token", "env:UNSET").Expect(t, 3, "apiToken: secret env:UNSET: it is empty or not set")
	refused := p.With("POSTERN_WEBHOOK_SECRET", "hunter2/hunter2").Run(t, "serve").Expect(t, 2, "webhookSecret", "cannot hold a slash")
	expectNone(t, refused, "hunter2")
}

func expectNone(t *testing.T, result harness.Result, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(result.String(), secret) {
			t.Errorf("%q is shown: %s", secret, result)
		}
	}
}
