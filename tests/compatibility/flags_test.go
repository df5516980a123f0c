package compatibility_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"postern.dev/postern/tests/harness"
)

// These match lines of a command's help.
var (
	commandLine = regexp.MustCompile(`(?m)^  ([a-z][a-z-]*) +[A-Z][a-z]+,? `)
	flagLine    = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[a-z-]+)( \S+)?  .*?(?:\(default ([^()]*)\))?$`)
)

func TestTheFlags(t *testing.T) {
	t.Parallel()
	var facts listing
	facts.addCommand(t, newPostern(t))
	facts.expectReleased(t, "flags.txt")
}

func (l *listing) addCommand(t *testing.T, p harness.Postern, path ...string) {
	t.Helper()
	command := strings.Join(slices.Concat([]string{"postern"}, path), " ")
	help := p.Run(t, slices.Concat(path, []string{"--help"})...).Expect(t, 0).Stdout
	_, usage, _ := strings.Cut(help, "Usage:\n")

	for _, match := range flagLine.FindAllStringSubmatch(usage, -1) {
		short, name, argument, byDefault := match[1], match[2], match[3], match[4]
		if argument == "" {
			l.add(command, name)
		} else {
			l.add(command, name, "VALUE")
		}
		if short != "" {
			l.add(command, name, "is also", short)
		}
		if byDefault != "" {
			l.add(command, name, "defaults to", byDefault)
		}
	}

	for _, match := range commandLine.FindAllStringSubmatch(usage, -1) {
		l.addCommand(t, p, slices.Concat(path, match[1:])...)
	}
}

// A variable is read if it changes what `postern config` says, be that a value or a complaint about one.
func TestTheVariables(t *testing.T) {
	t.Parallel()
	p := newPostern(t).With("POSTERN_API_TOKEN", "")
	unset := p.Run(t, "config").Expect(t, 0)

	var facts listing
	for _, match := range flagLine.FindAllStringSubmatch(p.Run(t, "config", "--help").Stdout, -1) {
		variables := []string{"POSTERN" + strings.ToUpper(strings.ReplaceAll(match[2][1:], "-", "_"))}
		if match[3] == " REF" {
			variables = append(variables, variables[0]+"_FROM")
		}
		for _, variable := range variables {
			if p.With(variable, "x").Run(t, "config") != unset {
				facts.add(variable)
			}
		}
	}
	facts.expectReleased(t, "variables.txt")
}
