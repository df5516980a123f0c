package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/preview"
)

func (c *cli) environmentCommands() []*cobra.Command {
	return []*cobra.Command{c.provisionCommand(), c.statusCommand(), c.extendCommand(), c.teardownCommand(), c.stacksCommand()}
}

// about is a call on one environment.
func about(id string) functions.Request {
	return functions.Request{Params: map[string]string{"id": id}}
}

func (c *cli) showEnvironment(e preview.Environment) error {
	return show(c, e, func(w io.Writer) error { return writeEnvironment(w, e) })
}

func writeEnvironment(w io.Writer, e preview.Environment) error {
	fields := [][2]string{
		{"Environment", e.ID}, {"Status", string(e.Status)}, {"Reason", e.Reason}, {"Cluster", e.Cluster},
		{"Namespace", e.Namespace}, {"URL", textOr(e.URL)}, {"Commit", e.Vars["sha"]}, {"Expires", expiryOf(e)},
	}
	for _, name := range slices.Sorted(maps.Keys(e.Outputs)) {
		switch value := e.Outputs[name].(type) {
		case map[string]any, []any: // too much for a line; -o json has them
		default:
			fields = append(fields, [2]string{"Output", fmt.Sprintf("%s = %v", name, value)})
		}
	}
	var text strings.Builder
	for _, field := range fields {
		if field[1] != "" {
			fmt.Fprintf(&text, "%-13s%s\n", field[0]+":", strings.Join(strings.Fields(field[1]), " "))
		}
	}
	var rows [][]string
	for _, object := range e.Shared {
		rows = append(rows, []string{"shared:" + object.String(), string(object.Status), object.Reason})
	}
	for _, object := range e.Objects {
		rows = append(rows, []string{object.String(), string(object.Status), object.Reason})
	}
	if _, err := io.WriteString(w, printable(text.String())); err != nil || len(rows) == 0 {
		return err
	}
	fmt.Fprintln(w)
	return writeTable(w, []string{"OBJECT", "STATUS", "REASON"}, rows)
}

func writeEnvironments(w io.Writer, environments []preview.Environment) error {
	if len(environments) == 0 {
		_, err := fmt.Fprintln(w, "No environments.")
		return err
	}
	var rows [][]string
	for _, e := range environments {
		origin := cmp.Or(e.Key, fmt.Sprintf("%s#%d", e.Repo, e.PR))
		rows = append(rows, []string{e.ID, origin, string(e.Status), expiryOf(e), textOr(e.URL), e.Reason})
	}
	return writeTable(w, []string{"ID", "FOR", "STATUS", "EXPIRES", "URL", "REASON"}, rows)
}

func expiryOf(e preview.Environment) string {
	if e.ExpiresAt == nil {
		return ""
	}
	return e.ExpiresAt.Format(time.RFC3339)
}

func textOr(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}
