package cli_test

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/tests/harness"
)

var update = flag.Bool("update", false, "rewrite the reference in docs/reference/commands.md")

func TestTheCommandReferenceIsTheCommandsHelp(t *testing.T) {
	t.Parallel()
	const page, marker = "../../docs/reference/commands.md", "go test ./tests/cli -run Reference -update -->\n"
	text := string(must.Get(os.ReadFile(page))(t))
	introduction, _, _ := strings.Cut(text, marker)

	want := introduction + marker + reference(readHelp(t, harness.New(t)))
	if *update {
		must.Succeed(t, os.WriteFile(page, []byte(want), 0o644))
	} else if text != want {
		t.Error("docs/reference/commands.md is out of date; run go test ./tests/cli -run Reference -update")
	}
}

// A help is what `postern help COMMAND` prints, in its parts.
type help struct {
	name, summary string
	group         string // the title under which its parent lists it
	description   string
	sections      map[string]string // by the first word of their titles
	commands      []help
}

var (
	helpSection = regexp.MustCompile(`(?m)^([A-Z].*):\n((?:  .*\n)+)`)
	helpCommand = regexp.MustCompile(`(?m)^  ([a-z]+) +([A-Z].*)$`)
	helpFlag    = regexp.MustCompile(`(?m)^ +((?:-\w, )?--([a-z-]+)(?: \S+)?)  +(.*)$`)
)

func readHelp(t *testing.T, p harness.Postern, path ...string) help {
	text := p.Run(t, slices.Concat([]string{"help"}, path)...).Expect(t, 0).Stdout
	description, _, _ := strings.Cut(text, "\n\nUsage:\n")
	h := help{name: strings.Join(slices.Concat([]string{"postern"}, path), " "), description: description, sections: map[string]string{}}

	for _, section := range helpSection.FindAllStringSubmatch(text[len(description):], -1) {
		title, body := section[1], section[2]
		h.sections[strings.Fields(title)[0]] = body
		if title == "Usage" || title == "Examples" {
			continue
		}
		for _, listed := range helpCommand.FindAllStringSubmatch(body, -1) {
			if name := listed[1]; name != "help" && name != "completion" {
				command := readHelp(t, p, slices.Concat(path, []string{name})...)
				command.group, command.summary = title, listed[2]
				h.commands = append(h.commands, command)
			}
		}
	}
	return h
}

// reference is a table of each group's commands, and then the commands one by one.
func reference(root help) string {
	var tables, entries strings.Builder
	group := ""
	for _, command := range root.commands {
		if command.group != group {
			group = command.group
			fmt.Fprintf(&tables, "\n| %s | What it does |\n|---|---|\n", group)
			fmt.Fprintf(&entries, "\n## %s\n", group)
		}
		short := strings.TrimPrefix(command.name, "postern ")
		fmt.Fprintf(&tables, "| [`%s`](#postern-%s) | %s |\n", short, short, command.summary)
		entries.WriteString(command.entry())
	}
	return tables.String() + entries.String()
}

func (h help) entry() string {
	parts := []string{"\n### " + h.name, markdown(strings.TrimSuffix(h.description, ".") + ".")}
	if usage := h.usage(); usage != "" {
		parts = append(parts, "Usage: `"+usage+"`")
	}
	if examples := h.sections["Examples"]; examples != "" {
		parts = append(parts, "```sh"+strings.ReplaceAll("\n"+examples, "\n  ", "\n")+"```")
	}
	if rows := h.flagRows(); rows != nil {
		parts = append(parts, "| Flag | Meaning |\n|---|---|\n"+strings.Join(rows, "\n"))
	}
	if areas := h.settingAreas(); areas != nil {
		parts = append(parts, "It takes settings from "+strings.Join(areas, ", ")+".")
	}

	entries := []string{strings.Join(parts, "\n\n") + "\n"}
	for _, command := range h.commands {
		entries = append(entries, command.entry())
	}
	return strings.Join(entries, "")
}

// usage is empty for a command that takes no argument.
func (h help) usage() string {
	line, _, _ := strings.Cut(strings.TrimSpace(h.sections["Usage"]), " [flags]")
	if line == h.name {
		return ""
	}
	return line
}

func (h help) flagRows() (rows []string) {
	for _, match := range helpFlag.FindAllStringSubmatch(h.sections["Flags"], -1) {
		form, name, meaning := match[1], match[2], match[3]
		if name != "help" {
			rows = append(rows, fmt.Sprintf("| `%s` | %s |", form, markdown(strings.ToUpper(meaning[:1])+meaning[1:])))
		}
	}
	return rows
}

// settingAreas are links to the parts of the configuration reference that describe the command's settings.
func (h help) settingAreas() (links []string) {
	taken := map[string]bool{}
	for _, match := range helpFlag.FindAllStringSubmatch(h.sections["Settings"], -1) {
		taken[match[2]] = true
	}
	for _, setting := range config.Settings() {
		if taken[setting.Flag] {
			links = append(links, fmt.Sprintf("[%s](configuration.md#%[1]s)", setting.Area))
		}
	}
	return slices.Compact(links)
}

var quotedCommandOrFlag = regexp.MustCompile(`'(postern [^']+)'|(--[a-z][a-z-]*)`)

// markdown shows commands and flags as code, and keeps the rest from being read as markup.
func markdown(text string) string {
	text = strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`).Replace(text)
	return quotedCommandOrFlag.ReplaceAllString(text, "`$1$2`")
}
