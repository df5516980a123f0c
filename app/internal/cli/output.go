package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/internal/config"
)

const formatsAnnotation = "formats"

// formats names what -o takes for a command that has more than text and json. The first is its default.
func formats(command *cobra.Command, names ...string) *cobra.Command {
	command.Annotations = map[string]string{formatsAnnotation: strings.Join(names, ",")}
	command.Flags().StringP("output", "o", names[0], "the result's `FORMAT`: "+strings.Join(names, ", "))
	return command
}

func (c *cli) checkOutput(command *cobra.Command) error {
	allowed := []string{"text", "json"}
	if names, custom := command.Annotations[formatsAnnotation]; custom {
		allowed = strings.Split(names, ",")
		c.output = command.Flags().Lookup("output").Value.String()
	}
	if !slices.Contains(allowed, c.output) {
		return fmt.Errorf("--output: %q is not one of %s", c.output, strings.Join(allowed, ", "))
	}
	return nil
}

// show prints a result: as JSON if that was asked for, and otherwise its text.
func show[T any](c *cli, result T, text string) error {
	if c.output == "json" {
		return showJSON(c, result)
	}
	return c.showBytes([]byte(printable(text)))
}

func showJSON[T any](c *cli, result T) error {
	c.progress.end()
	c.printed = true
	encoder := json.NewEncoder(c.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// showBytes prints a result exactly as it is.
func (c *cli) showBytes(result []byte) error {
	c.progress.end()
	c.printed = true
	_, err := c.Stdout.Write(result)
	return err
}

// note tells the person something that is not the result.
func (c *cli) note(format string, arguments ...any) {
	fmt.Fprintln(c.Stderr, printable(fmt.Sprintf(format, arguments...)))
}

// table aligns rows under a header, with "-" for an empty cell. With no rows it is empty.
func table(rows [][]string, header ...string) string {
	if len(rows) == 0 {
		return ""
	}
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{header}, rows...) {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = cmp.Or(printable(oneLine(cell)), "-")
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	_ = columns.Flush() // a strings.Builder never fails
	return text.String()
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// indent puts a prefix on every line of some texts, and ends each line.
func indent(prefix string, texts ...string) string {
	var indented strings.Builder
	for _, text := range texts {
		for line := range strings.Lines(text) {
			fmt.Fprintln(&indented, prefix+strings.TrimSuffix(line, "\n"))
		}
	}
	return indented.String()
}

// section lists items under a heading. With no items it is empty.
func section(heading string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return heading + "\n" + indent("  ", items...)
}

// paragraphs puts a blank line between texts that end in a newline, leaving out the empty ones.
func paragraphs(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n")
}

// printable keeps text from a cluster or a pull request from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// printableWriter is [printable] for a stream that is written in whole lines.
type printableWriter struct{ to io.Writer }

func (w printableWriter) Write(text []byte) (int, error) {
	_, err := io.WriteString(w.to, printable(string(text)))
	return len(text), err
}

func newLogger(w io.Writer, settings config.Log, mode wire.Mode) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(settings.Level)) // the configuration has checked it
	if mode == wire.Command && level == slog.LevelInfo {
		level = slog.LevelWarn // a command's result already says what it did
	}

	options := &slog.HandlerOptions{Level: level}
	if settings.Format == "json" || settings.Format == "" && mode != wire.Command && !isTerminal(w) {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

func isTerminal(w io.Writer) bool {
	if _, shared := w.(sharedTerminal); shared {
		return true
	}
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
