package preview

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/plan"
)

// chooseHooks decides, for each new revision of a chart, whether its install hooks or its upgrade hooks run.
// An install that a push overtakes or mends is still an install: otherwise its seed would never run.
func (e *chartEnvironment) chooseHooks(ctx context.Context, objects []plan.Object) error {
	if err := e.addRenderedRelease(ctx, objects); err != nil || len(e.releases) == 0 {
		return err
	}
	previous, err := e.previousPlan(ctx)
	if err != nil {
		return err
	}
	for folder, release := range e.releases {
		last, known := previous.Releases[folder]
		switch {
		case known && last.Revision == release.Revision:
			release.Upgrade = last.Upgrade
		case known && !last.Upgrade:
			if release.Upgrade, err = e.isInstalled(ctx, folder); err != nil {
				return err
			}
		default:
			release.Upgrade = release.Revision > 1
		}
		e.releases[folder] = release
	}
	return nil
}

func (e *chartEnvironment) upgrades(folder string) bool { return e.releases[folder].Upgrade }

// isInstalled reports whether the last push was all written and the chart's hooks succeeded, which the record may not know yet.
func (e *chartEnvironment) isInstalled(ctx context.Context, folder string) (bool, error) {
	for _, it := range e.pending.base.Value.Items {
		// A sleep or a restart, too, makes an item pending.
		if it.pending() && !it.isHook() && it.AppliedHash+it.RestartedFor == "" {
			return false, nil
		}
		if !it.Hook.IsHelm() || it.Hook.Chart != folder || it.Succeeded {
			continue
		}
		live, err := e.pending.target.applier.Get(ctx, it.Ref)
		if err != nil || !it.ownsRun(live) || it.runs() && !apply.HasSucceeded(live) {
			return false, err
		}
	}
	return true, nil
}

// addRenderedRelease takes plain manifests that have Helm's hooks for a chart that was rendered beforehand. Its folder is "".
func (e *chartEnvironment) addRenderedRelease(ctx context.Context, objects []plan.Object) error {
	if !slices.ContainsFunc(objects, func(one plan.Object) bool { return one.Chart == "" && isHelmHook(one.Content) }) {
		return nil
	}
	previous, err := e.previousPlan(ctx)
	if err != nil {
		return err
	}
	inputs := []any{e.options.Variables.Values}
	for _, one := range objects {
		inputs = append(inputs, one.Content)
	}
	encoded, err := json.Marshal(inputs)
	if err != nil {
		return err
	}

	release := source.Release{Inputs: fmt.Sprintf("%x", sha256.Sum256(encoded)), Revision: 1}
	if last := previous.Releases[""]; last.Inputs == release.Inputs {
		release = last
	} else if e.pending.continues() {
		release.Revision = e.pending.base.Value.Generation + 1
	}
	e.releases[""] = release
	return nil
}
