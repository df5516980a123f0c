package config

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/forge"
	"postern.dev/postern/internal/preview/forge/trigger"
)

func TestABlueprintMustSuitItsForge(t *testing.T) {
	token := secret.Ref{Env: "TOKEN"}
	var c Config
	c.Forges = map[string]forge.Config{"hub": {Kind: forge.GitHub, Token: token}, "lab": {Kind: forge.GitLab, Token: token}}
	for _, test := range []struct {
		blueprint blueprint.Blueprint
		want      string
	}{
		{blueprint.Blueprint{Repo: "acme/shop"}, "<nil>"},
		{blueprint.Blueprint{Forge: "lab", Repo: "acme/web/shop"}, "<nil>"},
		{blueprint.Blueprint{Forge: "hub", Repo: "github.com/acme/shop"}, "cannot be a repo on GitHub"},
		{blueprint.Blueprint{Forge: "tea", Repo: "acme/shop"}, `blueprints.shop: forge: "tea" is not an entry`},
		{blueprint.Blueprint{PullRequests: trigger.Rules{Drafts: true}}, "would do nothing"},
		{blueprint.Blueprint{ManifestRepo: "acme/platform"}, "would do nothing"},
	} {
		c.Blueprints = map[string]blueprint.Blueprint{"shop": test.blueprint}
		var found fault.Problems
		c.validateForge(&found)
		if got := fmt.Sprint(errors.Join(found...)); !strings.Contains(got, test.want) {
			t.Errorf("want %q, got %s", test.want, got)
		}
	}
}
