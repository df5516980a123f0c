package plan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/kube/object"
)

// formatVersion is the version of the JSON form.
const formatVersion = 1

// Redacted returns the plan with the values of its Secrets hidden, to be shown or logged.
func (p *Plan) Redacted() *Plan {
	redacted := *p
	redacted.Shared = redact(p.Shared)
	redacted.Objects = redact(p.Objects)
	return &redacted
}

func redact(declarations []Declaration) []Declaration {
	declarations = slices.Clone(declarations)
	for i := range declarations {
		d := &declarations[i]
		if !object.IsSecret(d.Props) {
			continue
		}

		d.Redacted = d.Redacted || d.Props["data"] != nil || d.Props["stringData"] != nil
		d.Props = object.ReplaceSecretValues(d.Props, func(_, _ string) string { return "(hidden)" })
		if d.Singleton != nil { // A short password could be guessed from its hash.
			d.Singleton = &Singleton{Key: d.Singleton.Key}
		}
	}
	return declarations
}

// JSON is the plan as an object: version, namespace, declarations (All of them) and changes.
func (p *Plan) JSON() ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(struct {
		Version       int           `json:"version"`
		Namespace     string        `json:"namespace"`
		Host          string        `json:"host,omitempty"`
		Declarations  []Declaration `json:"declarations"`
		CopiedSecrets []string      `json:"copiedSecrets,omitempty"`
		Changes       []Change      `json:"changes"`
		Warnings      []Change      `json:"warnings,omitempty"`
	}{formatVersion, p.Namespace.Object().GetName(), p.Host, p.All(), p.CopiedSecrets, append([]Change{}, p.Changes...), p.Warnings})
	return out.Bytes(), err
}

// YAML is the plan as a stream that kubectl can apply. A redacted Secret is
// left out, since applying it would replace the real values.
func (p *Plan) YAML() ([]byte, error) {
	var out bytes.Buffer
	isBreak := func(r rune) bool { return !unicode.IsPrint(r) }
	comment := func(format string, args ...any) {
		out.WriteString("# " + strings.Join(strings.FieldsFunc(fmt.Sprintf(format, args...), isBreak), " ") + "\n")
	}
	for _, change := range p.Changes {
		comment("%s", change)
	}
	for _, name := range p.CopiedSecrets {
		comment("Secret/%s: left out: it is copied in from elsewhere", name)
	}
	for _, d := range slices.Concat(p.sharedNamespace(), p.All()) {
		if d.Redacted {
			comment("%s: left out: its values are hidden", d.ID)
			continue
		}
		encoded, err := document.Marshal(d.Props)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", d.ID, err)
		}
		out.WriteString("---\n")
		if len(d.DependsOn) > 0 {
			comment("%s depends on %s", d.ID, strings.Join(d.DependsOn, ", "))
		}
		out.Write(encoded)
	}
	return out.Bytes(), nil
}

// sharedNamespace is the namespace that the singletons need, if they need one.
func (p *Plan) sharedNamespace() []Declaration {
	for _, d := range p.Shared {
		if name := d.Object().GetNamespace(); name != "" {
			return []Declaration{{Props: fields{"apiVersion": "v1", "kind": "Namespace", "metadata": fields{"name": name}}}}
		}
	}
	return nil
}

// Mermaid is the plan as a flowchart. An arrow points at what waits, and a dotted one at what only follows.
func (p *Plan) Mermaid() []byte {
	var out bytes.Buffer
	out.WriteString("flowchart LR\n")
	nodes := map[string]int{}
	group := func(id, title string, declarations []Declaration) {
		if len(declarations) == 0 {
			return
		}
		fmt.Fprintf(&out, "  subgraph %s[%s]\n", id, mermaidLabel(title))
		for _, d := range declarations {
			nodes[d.ID] = len(nodes) + 1
			fmt.Fprintf(&out, "    n%d[%s]\n", nodes[d.ID], mermaidLabel(strings.TrimPrefix(d.ID, sharedPrefix)))
		}
		out.WriteString("  end\n")
	}
	group("shared", "Shared", p.Shared)
	group("environment", p.Namespace.ID, p.Objects)
	for _, d := range p.All() {
		for _, dependency := range d.DependsOn {
			fmt.Fprintf(&out, "  n%d --> n%d\n", nodes[dependency], nodes[d.ID])
		}
		for _, earlier := range d.Follows {
			fmt.Fprintf(&out, "  n%d -.-> n%d\n", nodes[earlier], nodes[d.ID])
		}
	}
	return out.Bytes()
}

// mermaidLabel writes as a number every character that could be Mermaid's, Markdown's or HTML's.
func mermaidLabel(text string) string {
	var label strings.Builder
	for _, r := range text {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("/.-", r) {
			label.WriteRune(r)
		} else {
			fmt.Fprintf(&label, "#%d;", r)
		}
	}
	return `"` + label.String() + `"`
}
