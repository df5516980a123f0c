package cel_test

import (
	"testing"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/cel"
	"postern.dev/postern/policies/load"
)

// bothEngines runs its Rego unless CEL is preferred.
const bothEngines = `
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: never}
spec:
  crd: {spec: {names: {kind: Never}}}
  targets:
  - target: admission.k8s.gatekeeper.sh
    code:
    - {engine: K8sNativeValidation, source: {validations: [{expression: "false"}]}}
    - {engine: Rego, source: {rego: "package never\nviolation[{\"msg\": \"never\"}] { true }"}}
`

func TestASetThatRunsNoCELBuildsNoEnvironment(t *testing.T) {
	content := load.Sort(must.Get(document.Parse("p.yaml", []byte(bothEngines)))(t))
	uses := cel.CountUses(t)
	for _, preferCEL := range []bool{false, true} {
		must.Get(load.CompileContent(content, policies.Settings{PreferCEL: preferCEL}))(t)
		if used := *uses > 0; used != preferCEL {
			t.Errorf("with PreferCEL %t, an environment was asked for %d times", preferCEL, *uses)
		}
	}
}
