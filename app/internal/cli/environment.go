package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/preview"
)

// byID is a request about one environment.
func byID(id string) functions.Request {
	return functions.Request{Params: map[string]string{"id": id}}
}

func environmentText(e preview.Environment) string {
	fields := [][2]string{
		{"Environment", e.ID}, {"Status", string(e.Status)}, {"Reason", e.Reason}, {"Cluster", e.Cluster},
		{"Namespace", e.Namespace}, {"URL", ptr.Deref(e.URL, "")}, {"Commit", e.Vars["sha"]}, {"Expires", expiryOf(e)},
	}
	fields = append(fields, [2]string{"Blueprint", e.Blueprint}, [2]string{"Pinned to", e.Pin})
	for _, name := range slices.Sorted(maps.Keys(e.Overrides)) {
		fields = append(fields, [2]string{"Set", name + "=" + e.Overrides[name]})
	}
	fields = append(fields, [2]string{"Links", e.LinkSummary()})
	for _, host := range e.OtherHosts() {
		fields = append(fields, [2]string{"Host", host})
	}
	for _, warning := range e.Warnings {
		fields = append(fields, [2]string{"Warning", warning})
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
			fmt.Fprintf(&text, "%-13s%s\n", field[0]+":", oneLine(field[1]))
		}
	}

	var rows [][]string
	for _, object := range e.Shared {
		rows = append(rows, []string{"shared:" + object.String(), string(object.Status), object.Reason})
	}
	for _, object := range e.Objects {
		rows = append(rows, []string{object.String(), string(object.Status), object.Reason})
	}
	return paragraphs(text.String(), table(rows, "OBJECT", "STATUS", "REASON"))
}

func environmentsText(environments []preview.Environment) string {
	var rows [][]string
	for _, e := range environments {
		origin := cmp.Or(e.Key, fmt.Sprintf("%s#%d", e.Repo, e.PR))
		reason := e.Reason
		if reason == "" && len(e.Warnings) > 0 {
			reason = "warning: " + e.Warnings[0]
		}
		rows = append(rows, []string{e.ID, e.Blueprint, origin, string(e.Status), expiryOf(e), ptr.Deref(e.URL, ""), reason})
	}
	return cmp.Or(table(rows, "ID", "BLUEPRINT", "FOR", "STATUS", "EXPIRES", "URL", "REASON"), "No environments.\n")
}

func expiryOf(e preview.Environment) string {
	if e.ExpiresAt == nil {
		return ""
	}
	return e.ExpiresAt.Format(time.RFC3339)
}
