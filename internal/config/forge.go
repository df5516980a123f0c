package config

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/forge"
)

// Forge is where pull requests come from.
type Forge struct {
	Forges        map[string]forge.Config `json:"forges,omitempty" doc:"GitHub and GitLab servers, by the name that blueprints and /v1/events/{forge} use"`
	SweepInterval metav1.Duration         `json:"sweepInterval" default:"2m" help:"how often tick asks the forges what a lost webhook would have said; 0 is every tick"`
	ConsoleURL    string                  `json:"consoleURL,omitempty" flag:"console-url" help:"the URL at which people open the console, for sign-in and for links in comments and commit statuses"`
}

func (c *Config) validateForge(p *fault.Problems) {
	p.Require(c.ConsoleURL == "" || isBaseURL(c.ConsoleURL), "consoleURL: it must look like https://host/path, with no password or query")
	for _, name := range slices.Sorted(maps.Keys(c.Forges)) {
		flaws := validation.IsDNS1123Subdomain(name)
		p.Require(len(flaws) == 0, "forges: the name %q must be lower-case letters, digits, dots and hyphens", name)
		p.Add("forges."+name, c.Forges[name].Validate())
	}
	for _, name := range slices.Sorted(maps.Keys(c.Blueprints)) {
		p.Add("blueprints."+name, c.checkForgeOf(c.Blueprints[name]))
	}
	if c.DefaultBlueprint.Forge != "" {
		p.Add("defaultBlueprint", errors.New("forge: only a named blueprint can have one"))
	} else {
		p.Add("defaultBlueprint", c.checkForgeOf(c.DefaultBlueprint))
	}
}

func (c *Config) checkForgeOf(b blueprint.Blueprint) error {
	if b.Forge == "" {
		if b.ManifestRepo != "" || !reflect.ValueOf(b.PullRequests).IsZero() {
			return errors.New("forge: without one, pullRequests and manifestRepo would do nothing")
		}
		return nil
	}
	named, known := c.Forges[b.Forge]
	if !known {
		return fmt.Errorf("forge: %q is not an entry of forges", b.Forge)
	}
	for _, repo := range []string{b.Repo, b.ManifestRepo} {
		if named.Kind == forge.GitHub && strings.Count(repo, "/") > 1 {
			return fmt.Errorf("%q cannot be a repo on GitHub, where it is OWNER/NAME", repo)
		}
	}
	return nil
}
