package preview

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/inspect"
	"postern.dev/postern/internal/kube/ready"
	"postern.dev/postern/internal/preview/stack"
)

const restores = "the next provision or tick restores it"

// assess turns a record and what was seen of its objects into a status.
func (m *Manager) assess(ctx context.Context, at site, e entry, seen view) (Observation, error) {
	r, now := e.Value, m.now()
	if r.deleted() {
		return m.assessDeletion(at, e, seen), nil
	}
	observation := Observation{ObservedAt: now}
	if verdict := m.judgeNamespace(e, seen); verdict.State != ready.Ready {
		observation.Status, observation.Reason = Status(verdict.State), verdict.Reason
		for _, it := range r.Items {
			observation.Objects = append(observation.Objects, objectOf(it.Ref, Provisioning, "waiting for the namespace"))
		}
		return observation, nil
	}
	verdicts, err := m.judgeItems(ctx, at, r, seen)
	if err != nil {
		return Observation{}, err
	}

	// Causes go in the order of the writes, so that the first of the worst is the root.
	var causes []ready.Verdict
	if r.Problem.Refused || (r.Problem.Message != "" && slices.ContainsFunc(r.Items, item.pending)) {
		causes = append(causes, m.verdictOn(r.Problem, r))
	}
	for _, member := range seen.shared {
		observation.Shared = append(observation.Shared, objectOf(member.Object, Status(member.State), member.Reason))
		causes = append(causes, ready.Verdict{State: member.State, Reason: member.Name + ": " + member.Reason})
	}
	var present []*unstructured.Unstructured
	var unwritten []ready.Verdict
	var lastWrite time.Time
	for index, it := range r.Items {
		verdict := verdicts[index]
		observation.Objects = append(observation.Objects, objectOf(it.Ref, Status(verdict.State), verdict.Reason))
		verdict.Reason = it.String() + ": " + verdict.Reason
		switch live := it.writtenIn(seen.live); {
		case live != nil:
			present, lastWrite = append(present, live), latest(lastWrite, it.AppliedAt)
			fallthrough
		case it.Problem.Message != "":
			causes = append(causes, verdict)
		default:
			unwritten = append(unwritten, verdict)
		}
	}
	judge := ready.Judge{AppliedAt: latest(lastWrite, r.PushedAt), Now: now, Grace: r.Grace, KroKinds: stack.KroKinds(seen.shared)}
	url, addressed := judge.URL(r.URL, present)
	outcome := worst(append(causes, unwritten...))
	if outcome.State == ready.Ready {
		outcome = addressed
	}
	if url != "" {
		observation.URL = &url
	}
	observation.Status, observation.Reason, observation.Outputs = Status(outcome.State), outcome.Reason, outputsOf(present)
	return observation, nil
}

func worst(verdicts []ready.Verdict) ready.Verdict {
	for _, state := range []ready.State{ready.Failed, ready.Provisioning} {
		if index := slices.IndexFunc(verdicts, func(verdict ready.Verdict) bool { return verdict.State == state }); index >= 0 {
			return verdicts[index]
		}
	}
	return ready.Verdict{State: ready.Ready}
}

func (m *Manager) judgeNamespace(e entry, seen view) ready.Verdict {
	r := e.Value
	switch tenure := m.tenureOf(seen.namespace, e); {
	case tenure == current:
		return ready.Verdict{State: ready.Ready}
	case tenure == foreign:
		return failed(errForeignNamespace(r.Namespace).Error())
	case r.Problem.Message != "":
		return m.verdictOn(r.Problem, r)
	case r.begun():
		return failed(fmt.Sprintf("namespace %s was deleted by someone else; once it has gone, %s", r.Namespace, restores))
	case tenure == leaving:
		return m.verdictOn(apply.Problem{Message: whyStillThere(seen.namespace)}, r)
	}
	return m.verdictOn(apply.Problem{Message: fmt.Sprintf("namespace %s is not made yet", r.Namespace)}, r)
}

// verdictOn gives a problem that may pass the same time as an object gets.
func (m *Manager) verdictOn(problem apply.Problem, r environment) ready.Verdict {
	if problem.Refused {
		return failed(problem.Message)
	}
	return m.inspector(site{}, r, nil).Overdue(waiting(problem.Message), r.PushedAt)
}

// writtenIn gives an item's live object, if that is the one of this push.
func (it item) writtenIn(live apply.Snapshot) *unstructured.Unstructured {
	if object := live[it.Key()]; object != nil && !it.pending() && it.Problem.Message == "" && apply.HashOf(object) == it.Hash {
		return object
	}
	return nil
}

func (m *Manager) judgeItems(ctx context.Context, at site, r environment, seen view) ([]ready.Verdict, error) {
	var subjects []inspect.Subject
	for _, it := range r.Items {
		if live := it.writtenIn(seen.live); live != nil {
			subjects = append(subjects, inspect.Subject{Live: live, AppliedAt: it.AppliedAt, JustWritten: seen.written[it.Key()]})
		}
	}
	judged, err := m.inspector(at, r, seen.shared).Judge(ctx, subjects...)
	if err != nil {
		return nil, err
	}
	verdicts := make([]ready.Verdict, len(r.Items))
	for index, it := range r.Items {
		gate := slices.IndexFunc(it.After, func(earlier int) bool { return verdicts[earlier].State != ready.Ready })
		switch {
		case it.writtenIn(seen.live) != nil:
			verdicts[index], judged = judged[0], judged[1:]
		case it.Problem.Message != "":
			verdicts[index] = m.verdictOn(it.Problem, r)
		case gate >= 0:
			verdicts[index] = waiting("waiting for " + r.Items[it.After[gate]].String())
		case it.NeedsStack && !stack.AllReady(seen.shared):
			verdicts[index] = waiting("waiting for the shared definitions and singletons")
		case it.pending():
			verdicts[index] = waiting("not written yet; provision --wait or tick goes on")
		case seen.live[it.Key()] == nil:
			verdicts[index] = failed("it was deleted by someone else; " + restores)
		default:
			verdicts[index] = waiting("it is not as the plan has it; " + restores)
		}
	}
	return verdicts, nil
}

func (m *Manager) assessDeletion(at site, e entry, seen view) Observation {
	observation := Observation{Status: Deleting, ObservedAt: m.now()}
	if tenure := m.tenureOf(seen.namespace, e); tenure == absent || tenure == foreign {
		observation.Status = TornDown
		if e.Value.Expired {
			observation.Reason = "it expired"
		}
		return observation
	}
	observation.Reason = whyStillThere(seen.namespace)
	for _, live := range slices.Backward(seen.live.Objects()) {
		if !at.owner.Wrote(live) {
			continue
		}
		object := objectOf(apply.RefOf(live), Deleting, "")
		if live.GetDeletionTimestamp() != nil && mustFinish(live) {
			object.Reason = "waiting for its finalizers: " + strings.Join(live.GetFinalizers(), ", ")
			observation.Reason = object.String() + ": " + object.Reason
		}
		observation.Objects = append(observation.Objects, object)
	}
	if problem := e.Value.Problem; problem.Message != "" {
		observation.Reason = problem.Message
	}
	return observation
}

// outputsOf merges the instances' status fields. A name that several have is led by each one's Kind/name.
func outputsOf(objects []*unstructured.Unstructured) map[string]any {
	instances := slices.DeleteFunc(slices.Clone(objects), func(object *unstructured.Unstructured) bool { return !inspect.IsKroInstance(object) })
	uses := map[string]int{}
	for _, instance := range instances {
		for name := range ready.Outputs(instance) {
			uses[name]++
		}
	}
	if len(uses) == 0 {
		return nil
	}
	outputs := map[string]any{}
	for _, instance := range instances {
		for name, value := range ready.Outputs(instance) {
			if uses[name] > 1 {
				name = apply.RefOf(instance).String() + ":" + name
			}
			outputs[name] = value
		}
	}
	return outputs
}

func waiting(reason string) ready.Verdict {
	return ready.Verdict{State: ready.Provisioning, Reason: reason}
}

func failed(reason string) ready.Verdict {
	return ready.Verdict{State: ready.Failed, Reason: reason}
}
