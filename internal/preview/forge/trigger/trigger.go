// Package trigger says which pull requests get a preview. Start at Rules.SkipReason.
// It imports nothing of Postern's, so that a blueprint can hold the rules without depending on a forge client.
package trigger

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// MaxLogLines is the most that a comment quotes of a log.
const MaxLogLines = 15

// Rules are a blueprint's filters. The zero value takes every pull request that is not a draft.
type Rules struct {
	Manual       bool     `json:"manual,omitempty" doc:"Deploy only when provision asks; a close still tears down"`
	BaseBranches Patterns `json:"baseBranches,omitempty" doc:"Patterns for the branch that a pull request would merge into; unless set, any"`
	Labels       []string `json:"labels,omitempty" doc:"A pull request needs one of these labels; unless set, none"`
	SkipLabels   []string `json:"skipLabels,omitempty" doc:"A pull request with one of these labels gets no preview"`
	Drafts       bool     `json:"drafts,omitempty" doc:"Whether drafts get a preview"`
	Paths        Patterns `json:"paths,omitempty" doc:"Patterns, one of which a changed file must match; unless set, any change will do"`
	WaitForCheck string   `json:"waitForCheck,omitempty" doc:"The name of a check, commit status or job that must pass on a commit before it is deployed"`
	LogLines     int      `json:"logLines,omitempty" doc:"How many of a failing container's last lines the comment quotes, up to 15; unless set, none"`
}

// Validate reports every rule that could never do what was meant.
func (r Rules) Validate() error {
	problems := []error{r.BaseBranches.validate("baseBranches"), r.Paths.validate("paths")}
	if slices.Contains(r.Labels, "") || slices.Contains(r.SkipLabels, "") {
		problems = append(problems, errors.New("labels and skipLabels cannot hold an empty name"))
	}
	if r.LogLines < 0 || r.LogLines > MaxLogLines {
		problems = append(problems, fmt.Errorf("logLines: it must be from 0 to %d", MaxLogLines))
	}
	if both, found := firstCommon(r.Labels, r.SkipLabels); found {
		problems = append(problems, fmt.Errorf("%q is in both labels and skipLabels", both))
	}
	return errors.Join(problems...)
}

// SkipReason says why a pull request gets no preview, or "" if it gets one. It does not
// check Paths, which cost further calls to the forge.
func (r Rules) SkipReason(baseBranch string, labels []string, draft bool) string {
	_, labelled := firstCommon(r.Labels, labels)
	skipLabel, skipped := firstCommon(r.SkipLabels, labels)
	switch {
	case r.Manual:
		return "the blueprint deploys only on request"
	case !r.BaseBranches.Match(baseBranch):
		return "the base branch " + baseBranch + " gets no previews"
	case draft && !r.Drafts:
		return "drafts get no previews"
	case skipped:
		return "it has the label " + skipLabel
	case len(r.Labels) > 0 && !labelled:
		return "it needs the label " + strings.Join(r.Labels, " or ")
	}
	return ""
}

// firstCommon finds a name that is in both lists. It ignores case, as GitHub does in labels.
func firstCommon(names, others []string) (string, bool) {
	for _, name := range names {
		if slices.ContainsFunc(others, func(other string) bool { return strings.EqualFold(name, other) }) {
			return name, true
		}
	}
	return "", false
}

// Patterns are globs in which * stops at a slash and ** does not. A leading !
// excludes, and the last pattern that matches decides.
type Patterns []string

// Match reports whether the patterns take a name. A list that is empty, or
// that begins with an exclusion, starts from every name.
func (p Patterns) Match(name string) bool {
	taken := len(p) == 0 || strings.HasPrefix(p[0], "!")
	for _, pattern := range p {
		glob, excludes := strings.CutPrefix(pattern, "!")
		if strings.HasSuffix(glob, "/") {
			glob += "**"
		}
		if doublestar.MatchUnvalidated(glob, name) {
			taken = !excludes
		}
	}
	return taken
}

func (p Patterns) validate(key string) error {
	var problems []error
	for _, pattern := range p {
		switch glob := strings.TrimPrefix(pattern, "!"); {
		case glob == "" || !doublestar.ValidatePattern(glob):
			problems = append(problems, fmt.Errorf("%s: %q is not a valid pattern", key, pattern))
		case strings.HasPrefix(glob, "/") || strings.HasPrefix(glob, "./"):
			problems = append(problems, fmt.Errorf("%s: %q would never match: leave out the leading / or ./", key, pattern))
		}
	}
	return errors.Join(problems...)
}
