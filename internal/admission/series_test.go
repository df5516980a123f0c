package admission

import (
	"context"
	"errors"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
)

func TestASeriesThatFailsLeavesNoEdit(t *testing.T) {
	setData := func(value func(old string) string) policies.ProgramFunc {
		return func(_ context.Context, request *policies.Request) (policies.Result, error) {
			edited := request.Copy("object")
			old, _ := edited["data"].(string)
			edited["data"] = value(old)
			return policies.Result{Object: edited}, nil
		}
	}
	fails := policies.ProgramFunc(func(context.Context, *policies.Request) (policies.Result, error) {
		return policies.Result{}, errors.New("no answer")
	})
	for want, policy := range map[string]*policies.Policy{
		"after 3 rounds": {Mutator: setData(func(old string) string { return old + "x" })},
		"no answer":      {Mutator: setData(func(string) string { return "placeholder" }), Finish: fails},
	} {
		policy.Name, policy.Series, policy.OnError = "m", &policies.Series{MaxRounds: 3}, policies.AuditError
		e := must.Get(New(Options{Capabilities: []*policies.Policy{policy}}))(t)
		d := must.Get(e.Mutate(t.Context(), []byte(`{"request": {"object": {"apiVersion": "v1", "kind": "ConfigMap"}}}`)))(t)
		if len(d.Findings) != 1 || !strings.Contains(d.Findings[0].Message, want) || len(d.Patch)+len(d.Mutators) > 0 {
			t.Errorf("got %+v, want only the error %q", d, want)
		}
	}
}
