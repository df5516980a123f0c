package config

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview/blueprint"
)

func TestALinkMustNameAnotherBlueprint(t *testing.T) {
	for _, test := range []struct{ name, blueprint, want string }{
		{"api", "api", "<nil>"},
		{"api", "shop", `blueprints.shop: links.api.blueprint: "shop" is not another entry of blueprints`},
		{"api", "apy", `"apy" is not another entry`},
		{"api", "", `"" is not another entry`},
		{"my.api", "api", `"my.api" is not a name`},
	} {
		var c Config
		c.Blueprints = map[string]blueprint.Blueprint{
			"api": {}, "shop": {Links: map[string]blueprint.Link{test.name: {Blueprint: test.blueprint}}},
		}
		var found fault.Problems
		c.validateEnvironment(&found)
		if got := fmt.Sprint(errors.Join(found...)); !strings.Contains(got, test.want) {
			t.Errorf("want %q, got %s", test.want, got)
		}
	}
}
