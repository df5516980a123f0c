package preview

import (
	"context"
	"maps"
	"slices"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview/blueprint"
)

// secretVariable gives the value of {{ postern.secret.NAME }}: the one that the environment has, or else a new one.
func (p *pendingPlan) secretVariable(ctx context.Context, charts *chartEnvironment, name string) (string, error) {
	if len(p.secrets) == 0 {
		// An older Postern drops the values from a record that it updates, but leaves the plan as it is.
		previous, err := charts.previousPlan(ctx)
		if err != nil {
			p.secretsErr = err
			return "", err
		}
		maps.Copy(p.secrets, previous.Inventory.Secrets)
	}
	return p.secrets.Value(name)
}

// hideInError withholds the environment's generated values from an error.
func hideInError(secrets blueprint.Secrets, err error) error {
	if err == nil {
		return nil
	}
	if hidden := secrets.Redactor()(err.Error()); hidden != err.Error() {
		return fault.KindOf(err).Errorf("%s", hidden)
	}
	return err
}

// hiding withholds an environment's generated values from every text that could quote a manifest.
func (e Environment) hiding(secrets blueprint.Secrets) Environment {
	if len(secrets) == 0 {
		return e
	}
	hide := secrets.Redactor()
	e.Reason = hide(e.Reason)
	e.Objects, e.Rewrites = slices.Clone(e.Objects), slices.Clone(e.Rewrites)
	e.Findings, e.Changes = slices.Clone(e.Findings), slices.Clone(e.Changes)
	e.Hosts = slices.Clone(e.Hosts) // Warnings are masked before they are stored.
	for i := range e.Hosts {
		e.Hosts[i] = hide(e.Hosts[i])
	}
	for i := range e.Objects {
		e.Objects[i].Reason = hide(e.Objects[i].Reason)
	}
	for i := range e.Rewrites {
		e.Rewrites[i].Message = hide(e.Rewrites[i].Message)
	}
	for i := range e.Findings {
		e.Findings[i].Message = hide(e.Findings[i].Message)
	}
	for i := range e.Changes {
		e.Changes[i].Diff = hide(e.Changes[i].Diff)
	}
	return e
}
