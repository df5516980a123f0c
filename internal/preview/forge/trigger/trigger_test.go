package trigger

import (
	"fmt"
	"strings"
	"testing"
)

func TestPatterns(t *testing.T) {
	for _, c := range []struct {
		patterns Patterns
		name     string
		want     bool
	}{
		{nil, "anything", true},
		{Patterns{"release/*"}, "release/1.2", true},
		{Patterns{"release/*"}, "release/1/hotfix", false},
		{Patterns{"web/"}, "web/a/b.go", true},
		{Patterns{"web/"}, "website/a", false},
		{Patterns{"web/**", "!**/*.md"}, "web/README.md", false},
		{Patterns{"!**/*.md", "web/**"}, "web/README.md", true},
		{Patterns{"!docs/"}, "main.go", true},
		{Patterns{"!docs/"}, "docs/a.md", false},
	} {
		if got := c.patterns.Match(c.name); got != c.want {
			t.Errorf("%q on %q: got %v", c.patterns, c.name, got)
		}
	}
}

func TestSkips(t *testing.T) {
	labels := []string{"Preview", "wip"}
	for want, rules := range map[string]Rules{
		"":                                      {Drafts: true, BaseBranches: Patterns{"main"}, Labels: []string{"demo", "preview"}},
		"drafts get no previews":                {},
		"the blueprint deploys only on request": {Manual: true},
		"the base branch main gets no previews": {BaseBranches: Patterns{"release/*"}},
		"it has the label WIP":                  {Drafts: true, SkipLabels: []string{"WIP"}},
		"it needs the label a or b":             {Drafts: true, Labels: []string{"a", "b"}},
	} {
		if got := rules.SkipReason("main", labels, true); got != want {
			t.Errorf("want %q, got %q", want, got)
		}
	}
}

func TestValidate(t *testing.T) {
	for want, rules := range map[string]Rules{
		`paths: "web/[" is not a valid pattern`: {Paths: Patterns{"web/["}},
		`baseBranches: "!" is not a valid`:      {BaseBranches: Patterns{"!"}},
		`paths: "./web/**" would never match`:   {Paths: Patterns{"./web/**"}},
		"cannot hold an empty name":             {Labels: []string{""}},
		`"a" is in both`:                        {Labels: []string{"a"}, SkipLabels: []string{"A"}},
	} {
		if got := fmt.Sprint(rules.Validate()); !strings.Contains(got, want) {
			t.Errorf("want %q, got %s", want, got)
		}
	}
}
