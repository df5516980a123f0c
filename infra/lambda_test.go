package infra

import (
	"strings"
	"testing"

	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/operator"
)

// The command would pull the bundle, so this is not among the black-box tests.
func TestTheStackMayPullItsBundlesFromECR(t *testing.T) {
	settings := config.Default()
	settings.Policies = []string{"builtin:baseline", "oci://111122223333.dkr.ecr.eu-west-1.amazonaws.com/team/policies:v1"}
	capabilities := must.Get(operator.Load(operator.Settings{Name: settings.Name}, nil))(t)
	spec := must.Get(NewSpec(t.Context(), Module{Config: settings, Capabilities: capabilities}, new(UndeployedTarget())))(t)
	template := string(must.Get(spec.Lambda())(t)["template.yaml"])
	for _, want := range []string{"ecr:GetAuthorizationToken", `:ecr:eu-west-1:111122223333:repository/team/policies"`} {
		if !strings.Contains(template, want) {
			t.Errorf("the template lacks %s", want)
		}
	}
}
