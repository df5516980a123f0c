package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

const formatsAnnotation = "formats"

// formats names what -o takes for a command that has more than text and json. The first is its default.
func (c *cli) formats(command *cobra.Command, names ...string) *cobra.Command {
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

// show prints a result: as JSON if that was asked for, and otherwise by text.
func show[T any](c *cli, result T, text func(io.Writer) error) error {
	c.printed = true
	if c.output != "json" {
		return text(c.Stdout)
	}
	encoder := json.NewEncoder(c.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// writeTable aligns rows under a header, with "-" for an empty cell.
func writeTable(w io.Writer, header []string, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{header}, rows...) {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = cmp.Or(printable(strings.Join(strings.Fields(cell), " ")), "-")
		}
		if _, err := fmt.Fprintln(table, strings.Join(cells, "\t")); err != nil {
			return err
		}
	}
	return table.Flush()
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

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
