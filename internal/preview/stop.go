package preview

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/internal/kube/ready"
	"postern.dev/postern/internal/preview/asleep"
)

var podKind = schema.GroupKind{Kind: "Pod"}

// stopAll is the pass of an environment that is asleep. It leads the routes to the waiting page, and stops the workloads.
// All else waits for the wake, the repair of drift included.
func (p *pass) stopAll(ctx context.Context) error {
	if p.target.ownership(p.live.namespace, p.record.Value) != current {
		return nil
	}
	whole := func(kind schema.GroupKind) bool { return needsWholeObject(kind) || asleep.Stops(kind) }
	if err := p.readObjects(ctx, whole); err != nil {
		return err
	}
	p.sawAll = true

	// The page comes first, so that no visitor meets an error. The workloads stop even without it.
	pageErr := p.showPage(ctx)
	if errors.Is(pageErr, errSuperseded) {
		return pageErr
	}
	stopErr := p.applyAsleep(ctx, asleep.Stops)
	if errors.Is(stopErr, errSuperseded) {
		return stopErr
	}
	return cmp.Or(p.deleteRunningPods(ctx), stopErr, pageErr)
}

func (p *pass) showPage(ctx context.Context) error {
	env := p.record.Value
	if !env.Sleep.Page.IsValid() {
		return nil
	}
	var outdated []apply.Object
	for _, manifest := range asleep.PageManifests(env.Namespace, env.Sleep.Page) {
		wanted := p.target.owner.Prepare(manifest)
		if live := p.live.objects[wanted.Key()]; live == nil || apply.HashOf(live) != wanted.Hash {
			outdated = append(outdated, wanted)
		}
	}
	if err := p.applyTogether(ctx, outdated); err != nil {
		return err
	}
	return p.applyAsleep(ctx, asleep.Diverts)
}

// applyAsleep writes the sleeping form of each item that exists, is of a picked kind, and is not in that form yet.
func (p *pass) applyAsleep(ctx context.Context, picked func(schema.GroupKind) bool) error {
	var objects []apply.Object
	for index, it := range p.items {
		live := p.live.objects[it.Key()]
		if live == nil || !picked(it.GroupKind()) || it.staysAwake(live.Object) {
			continue
		}
		p.items[index].AppliedAt = time.Time{} // the wake has it to apply
		if asleep.Holds(live) {
			continue
		}
		if err := p.loadPlan(ctx); err != nil {
			return err
		}
		stopped := it.marked(p.target.owner.Prepare(asleep.Manifest(p.plan.Manifests[index])), p.record.Value.Generation)
		if asleep.Stops(it.GroupKind()) && slices.ContainsFunc(p.items, item.holdsUpPush) {
			stopped = p.target.owner.Prepare(asleep.Manifest(live.Object)) // the plan's version must not get past the hook
		}
		stopped.OverridesAutoscaler = true
		objects = append(objects, stopped)
	}
	return p.applyTogether(ctx, objects)
}

// applyTogether applies objects in parallel, and notes in the live state those that it could write.
func (p *pass) applyTogether(ctx context.Context, objects []apply.Object) error {
	if len(objects) == 0 {
		return nil
	}
	results := make([]apply.Applied, len(objects))
	err := p.guarded(ctx, func() error {
		return apply.Each(objects, func(index int, wanted apply.Object) (err error) {
			results[index], err = p.target.applier.Apply(ctx, wanted, p.live.objects[wanted.Key()], apply.Options{})
			return err
		})
	})
	for _, result := range results {
		if result.Live != nil {
			p.live.objects.Add(result.Live)
		}
	}
	return err
}

// deleteRunningPods stops the plan's bare Pods in the only way there is. The wake makes them again.
func (p *pass) deleteRunningPods(ctx context.Context) error {
	var running []*unstructured.Unstructured
	for index, it := range p.items {
		live := p.live.objects[it.Key()]
		if live == nil || it.GroupKind() != podKind || it.staysAwake(live.Object) || isTerminating(live) {
			continue
		}
		if phase := object.String(live.Object, "status", "phase"); phase != "Succeeded" && phase != "Failed" {
			running = append(running, live)
			p.items[index].AppliedAt = time.Time{}
		}
	}
	return p.deleteObjects(ctx, running)
}

// assessAsleep names whatever the sleep has not stopped.
func (a assessor) assessAsleep(env storedEnv, live liveState) Observation {
	observation := Observation{Status: Asleep, ObservedAt: a.now()}
	var present []*unstructured.Unstructured
	var running, left []string
	for _, it := range env.Items {
		described := objectOf(it.Ref, Asleep, "")
		found, kind := live.objects[it.Key()], it.GroupKind()
		_, builtin := kinds.Find(kind.Group, kind.Kind)
		switch {
		case found == nil:
		case asleep.Stops(kind) && it.staysAwake(found.Object):
			described.Reason = "Postern does not stop a hook that it would not start again"
			left = append(left, it.String())
		case asleep.Stops(kind) && !asleep.Marked(found):
			described.Reason = "not stopped yet"
			running = append(running, it.String())
		case !builtin && !asleep.Stops(kind) && !asleep.Diverts(kind):
			described.Reason = "Postern cannot stop what its controller runs"
			left = append(left, it.String())
		}
		if found != nil {
			present = append(present, found)
		}
		observation.Objects = append(observation.Objects, described)
	}

	switch {
	case len(running) > 0 && env.Problem.Refused:
		observation.Status, observation.Reason = Failed, "it could not be put to sleep: "+env.Problem.Message
	case len(running) > 0:
		observation.Reason = running[0] + " is not stopped yet; tick goes on"
	case env.Problem.Message != "":
		observation.Reason = env.Problem.Message
	case len(left) > 0:
		observation.Reason = "left as they are: " + strings.Join(left, ", ")
	case env.Sleep.Page.IsValid():
		observation.Reason = "a visit to its URL wakes it"
	}

	if url, _ := (ready.Judge{Now: observation.ObservedAt}).URL(env.urlRule(), present); url != "" {
		observation.URL = &url
	}
	observation.Outputs = outputsOf(present)
	return observation
}
