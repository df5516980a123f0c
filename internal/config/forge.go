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

	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/forge"
)

// Forge is where pull requests come from.
type Forge struct {
	Forges        map[string]forge.Config `json:"forges,omitempty" doc:"GitHub and GitLab servers, by the name that blueprints and /v1/events/{forge} use"`
	SweepInterval metav1.Duration         `json:"sweepInterval" default:"2m" help:"how often tick asks the forges what a lost webhook would have said; 0 is every tick"`
}

func (c *Config) validateForge() error {
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(c.Forges)) {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			problems = append(problems, fmt.Errorf("forges: the name %q must be lower-case letters, digits, dots and hyphens", name))
		}
		if err := c.Forges[name].Validate(); err != nil {
			problems = append(problems, fmt.Errorf("forges.%s: %w", name, err))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Blueprints)) {
		if err := c.checkForgeOf(c.Blueprints[name]); err != nil {
			problems = append(problems, fmt.Errorf("blueprints.%s: %w", name, err))
		}
	}
	if c.DefaultBlueprint.Forge != "" {
		problems = append(problems, errors.New("defaultBlueprint: forge: only a named blueprint can have one"))
	} else if err := c.checkForgeOf(c.DefaultBlueprint); err != nil {
		problems = append(problems, fmt.Errorf("defaultBlueprint: %w", err))
	}
	if c.SweepInterval.Duration < 0 {
		problems = append(problems, errors.New("sweepInterval cannot be below zero"))
	}
	return errors.Join(problems...)
}

func (c *Config) checkForgeOf(recipe blueprint.Blueprint) error {
	if recipe.Forge == "" {
		if recipe.ManifestRepo != "" || !reflect.ValueOf(recipe.PullRequests).IsZero() {
			return errors.New("forge: without one, pullRequests and manifestRepo would do nothing")
		}
		return nil
	}
	named, known := c.Forges[recipe.Forge]
	if !known {
		return fmt.Errorf("forge: %q is not an entry of forges", recipe.Forge)
	}
	for _, repo := range []string{recipe.Repo, recipe.ManifestRepo} {
		if named.Kind == forge.GitHub && strings.Count(repo, "/") > 1 {
			return fmt.Errorf("%q cannot be a repo on GitHub, where it is OWNER/NAME", repo)
		}
	}
	return nil
}
