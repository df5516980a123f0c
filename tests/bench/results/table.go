package results

import (
	"fmt"
	"strings"
)

const (
	tableStart = "<!-- ./task bench:chart writes what follows -->\n"
	tableEnd   = "<!-- ./task bench:chart ends here -->\n"
	tableHead  = "| Peer and work | Measure | The peer | Postern | Times better |\n|---|---|---|---|---|\n"
)

// String gives the row as a line of the manual's table.
func (r Row) String() string { return r.line(r.Peer + ": " + r.Work) }

func (r Row) line(group string) string {
	return fmt.Sprintf("| %s | %s | %s | %s | %s |", group, r.Measure, r.Unit.show(r.Theirs), r.Unit.show(r.Ours), r.ratio())
}

func (r Results) table() string {
	var table strings.Builder
	table.WriteString(tableHead)
	for index, row := range r.Rows {
		line := row.line("")
		if r.opensGroup(index) {
			line = row.String()
		}
		table.WriteString(line + "\n")
	}
	return table.String()
}

func (r Results) replaceTable(page string) (string, error) {
	before, rest, _ := strings.Cut(page, tableStart)
	_, after, found := strings.Cut(rest, tableEnd)
	if !found {
		return "", fmt.Errorf("%s must have the lines %q and %q around its table", tablePage, tableStart, tableEnd)
	}
	return fmt.Sprintf("%s%s\n%s\nMeasured on %s.\n\n%s%s", before, tableStart, r.table(), r.Machine, tableEnd, after), nil
}
