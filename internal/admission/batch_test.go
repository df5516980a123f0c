package admission

import (
	"context"
	"errors"
	"testing"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
)

// countedObjects count how often one is asked for.
type countedObjects struct {
	objectSlice
	asked int
}

func (c *countedObjects) Object(i int) map[string]any {
	c.asked++
	return c.objectSlice[i]
}

func TestABatchGoesThroughItsObjectsAheadOnlyForAPolicyThatReadsThem(t *testing.T) {
	for rule, want := range map[string]int{
		`deny contains "no"`: 0,
		`deny contains "no" if data.inventory.namespace[_].v1.Pod[_]`: 2,
	} {
		given := &countedObjects{objectSlice: objectSlice{pod(t, "name: a", ""), pod(t, "name: b", "")}}
		batch := newEvaluator(t, Options{}, policy("p", "", rule)).NewBatch(t.Context(), given, CheckOptions{})
		expect(t, rule+": ahead", given.asked, want)
		expect(t, rule+": allowed", must.Get(batch.Check(t.Context(), 1))(t).Allowed, false)
		expect(t, rule+": after one verdict", given.asked, want+1)
	}
}

func TestAVerdictSaysWhetherAPolicyWasStoppedAtALimit(t *testing.T) {
	for failure, want := range map[error]bool{
		fault.Timeout.Errorf("too slow"): true, fault.TooLarge.Errorf("too large"): true, errors.New("broken"): false, nil: false,
	} {
		fail := policies.ProgramFunc(func(context.Context, *policies.Request) (policies.Result, error) { return policies.Result{}, failure })
		set := &policies.Set{Policies: []*policies.Policy{{Name: "p", Action: policies.Deny, OnError: policies.IgnoreError, Validator: fail}}}
		checked := check(t, must.Get(New(Options{Policies: Fixed(set)}))(t), cronJob, CheckOptions{})[0]
		if checked.AtLimit != want || !checked.Allowed {
			t.Errorf("after %v: got %+v", failure, checked)
		}
	}
}
