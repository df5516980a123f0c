package preview

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/inspect"
	"postern.dev/postern/internal/kube/ready"
	"postern.dev/postern/internal/preview/stack"
)

const repairHint = "the next provision or tick restores it"

// A liveState is what has been read of an environment in its cluster.
type liveState struct {
	namespace *corev1.Namespace
	objects   apply.Snapshot
	shared    []stack.Member
	// justApplied holds the objects that this very call applied: no pod or Event can say anything of them yet.
	justApplied []*unstructured.Unstructured
}

// applied gives an item's live object if that has the manifest of this generation, and otherwise nil.
func (l liveState) applied(it item) *unstructured.Unstructured {
	object := l.objects[it.Key()]
	current := object != nil && apply.HashOf(object) == it.Hash
	if it.isHook() {
		current = it.ownsRun(object) && !it.finished()
	}
	if !current || it.pending() || it.Problem.Message != "" {
		return nil
	}
	return object
}

// needsWholeObject picks the kinds whose readiness cannot be told from metadata.
func needsWholeObject(kind schema.GroupKind) bool { return !ready.MetadataSuffices(kind) }

// An assessor compares a record with the live state, and gives the environment's status and the reason for it.
type assessor struct {
	readyTimeout time.Duration
	now          func() time.Time
}

func (a assessor) assess(ctx context.Context, at target, env storedEnv, live liveState) (Observation, error) {
	observation := Observation{ObservedAt: a.now()}
	ownership := at.ownership(live.namespace, env)
	switch {
	case env.deleted() && ownership.owned():
		observation.setDeleting(at.owner, env, live)
	case env.deleted():
		observation.Status = TornDown
		if env.Expired {
			observation.Reason = "it expired"
		}
	case env.asleep() && ownership != foreign:
		return a.assessAsleep(env, live), nil
	case ownership != current:
		observation.set(a.namespaceVerdict(ownership, env, live.namespace))
		for _, it := range env.Items {
			observation.Objects = append(observation.Objects, objectOf(it.Ref, Provisioning, "waiting for the namespace"))
		}
	default:
		return a.assessObjects(ctx, at, env, live)
	}
	return observation, nil
}

// assessObjects assesses a live environment whose namespace is in place.
func (a assessor) assessObjects(ctx context.Context, at target, env storedEnv, live liveState) (Observation, error) {
	observation := Observation{ObservedAt: a.now()}
	verdicts, err := a.itemVerdicts(ctx, at, env, live)
	if err != nil {
		return Observation{}, err
	}

	// Causes go in the order of the writes, and items that only wait go last, so that the first of the worst is the root cause.
	var causes, notApplied []ready.Verdict
	if env.Problem.Refused || (env.Problem.Message != "" && slices.ContainsFunc(env.Items, item.pending)) {
		causes = append(causes, a.problemVerdict(env.Problem, env))
	}
	for _, member := range live.shared {
		observation.Shared = append(observation.Shared, objectOf(member.Object, Status(member.State), member.Reason))
		causes = append(causes, ready.Verdict{State: member.State, Reason: member.Name + ": " + member.Reason})
	}

	// The URL stays where it is while a push is on its way, so it comes from what exists.
	var applied, existing []*unstructured.Unstructured
	lastApply := env.PushedAt
	for index, it := range env.Items {
		verdict := verdicts[index]
		observation.Objects = append(observation.Objects, objectOf(it.Ref, Status(verdict.State), verdict.Reason))
		verdict.Reason = it.String() + ": " + verdict.Reason

		if found := live.objects[it.Key()]; found != nil && !it.isHook() {
			existing = append(existing, found)
		}
		object := live.applied(it)
		if object != nil {
			applied = append(applied, object)
			lastApply = later(lastApply, it.AppliedAt)
		}
		if object != nil || it.finished() || it.Problem.Message != "" {
			causes = append(causes, verdict)
		} else {
			notApplied = append(notApplied, verdict)
		}
	}

	judge := ready.Judge{AppliedAt: lastApply, Now: observation.ObservedAt, Grace: env.Grace, KroKinds: stack.KroKinds(live.shared)}
	url, urlVerdict := judge.URL(env.urlRule(), existing)
	if url != "" {
		observation.URL = &url
	}
	observation.set(firstWorst(slices.Concat(causes, notApplied), urlVerdict))
	observation.Outputs = outputsOf(applied)
	return observation, nil
}

// firstWorst gives the first failure, else the first verdict that is still waiting, else ifAllReady.
func firstWorst(verdicts []ready.Verdict, ifAllReady ready.Verdict) ready.Verdict {
	for _, state := range []ready.State{ready.Failed, ready.Provisioning} {
		if index := slices.IndexFunc(verdicts, func(verdict ready.Verdict) bool { return verdict.State == state }); index >= 0 {
			return verdicts[index]
		}
	}
	return ifAllReady
}

// itemVerdicts gives one verdict for each item: the readiness of its object, or why that has not been applied.
func (a assessor) itemVerdicts(ctx context.Context, at target, env storedEnv, live liveState) ([]ready.Verdict, error) {
	var subjects []inspect.Subject
	for _, it := range env.Items {
		if object := live.applied(it); object != nil {
			justApplied := slices.Contains(live.justApplied, object)
			subjects = append(subjects, inspect.Subject{Live: object, AppliedAt: it.AppliedAt, JustWritten: justApplied})
		}
	}
	readiness, err := a.inspector(at, env, live.shared).Judge(ctx, subjects...)
	if err != nil {
		return nil, err
	}

	verdicts := make([]ready.Verdict, len(env.Items))
	for index, it := range env.Items {
		blocker := it.blocker(verdicts, func(other int) bool { return live.applied(env.Items[other]) != nil })
		switch {
		case it.finished():
			verdicts[index] = it.verdict()
		case live.applied(it) != nil:
			verdicts[index], readiness = readiness[0], readiness[1:]
			if reason := it.stillToCome(live.applied(it)); reason != "" && verdicts[index].State == ready.Ready {
				verdicts[index] = a.inspector(at, env, nil).Overdue(ready.Waiting(reason), it.AppliedAt)
			}
		case it.Problem.Message != "":
			verdicts[index] = a.problemVerdict(it.Problem, env)
		case blocker >= 0:
			verdicts[index] = ready.Waiting("waiting for " + env.Items[blocker].String())
		case it.NeedsStack && !stack.AllReady(live.shared):
			verdicts[index] = ready.Waiting("waiting for the shared definitions and singletons")
		case it.pending() && it.holdsUpPush() && len(live.waking(env.Items)) > 0:
			verdicts[index] = ready.Waiting("waiting for the workloads to wake")
		case it.pending():
			verdicts[index] = ready.Waiting("not written yet; provision --wait or tick goes on")
		case live.objects[it.Key()] == nil:
			verdicts[index] = ready.Failure("it was deleted by someone else; " + repairHint)
		default:
			verdicts[index] = ready.Waiting("it is not as the plan has it; " + repairHint)
		}
	}
	return verdicts, nil
}

// namespaceVerdict says why a live environment has no namespace that it can use.
func (a assessor) namespaceVerdict(ownership ownership, env storedEnv, namespace *corev1.Namespace) ready.Verdict {
	switch {
	case ownership == foreign:
		return ready.Failure(errForeignNamespace(env.Namespace).Error())
	case env.Problem.Message != "":
		return a.problemVerdict(env.Problem, env)
	case env.anyApplied():
		return ready.Failure(fmt.Sprintf("namespace %s was deleted by someone else; once it has gone, %s", env.Namespace, repairHint))
	case ownership == stale:
		return a.problemVerdict(apply.Problem{Message: terminationReason(namespace)}, env)
	}
	return a.problemVerdict(apply.Problem{Message: fmt.Sprintf("namespace %s is not made yet", env.Namespace)}, env)
}

// problemVerdict fails a refusal at once. Any other problem may clear up, so it fails only after the ready timeout.
func (a assessor) problemVerdict(problem apply.Problem, env storedEnv) ready.Verdict {
	if problem.Refused {
		return ready.Failure(problem.Message)
	}
	return a.inspector(target{}, env, nil).Overdue(ready.Waiting(problem.Message), env.lastActive())
}

// unreadable gives the status of an environment whose objects could not be read.
func (a assessor) unreadable(env storedEnv, cause error) Observation {
	problem := apply.ProblemOf(cause)
	problem.Message = "its state could not be read: " + problem.Message
	if env.Problem.Refused {
		problem = env.Problem
	}
	observation := Observation{Status: Deleting, Reason: problem.Message, ObservedAt: a.now()}
	if !env.deleted() {
		observation.set(a.problemVerdict(problem, env))
	}
	return observation
}

func (a assessor) inspector(at target, env storedEnv, shared []stack.Member) inspect.Inspector {
	return inspect.Inspector{
		Client: at.client, Namespace: env.Namespace, Confined: true, Elsewhere: env.Children, KroKinds: stack.KroKinds(shared),
		Grace: env.Grace, Timeout: a.readyTimeout, Now: a.now(),
	}
}

func (o *Observation) set(verdict ready.Verdict) {
	o.Status, o.Reason = Status(verdict.State), verdict.Reason
}

// setDeleting lists the objects that a teardown has yet to remove, and says what it waits for.
func (o *Observation) setDeleting(owner apply.Owner, env storedEnv, live liveState) {
	o.Status, o.Reason = Deleting, terminationReason(live.namespace)
	for _, object := range slices.Backward(live.objects.Objects()) {
		if !owner.Wrote(object) {
			continue
		}
		remaining := objectOf(apply.RefOf(object), Deleting, "")
		if isTerminating(object) && blocksNamespaceDeletion(object) {
			remaining.Reason = "waiting for its finalizers: " + strings.Join(object.GetFinalizers(), ", ")
			o.Reason = remaining.String() + ": " + remaining.Reason
		}
		o.Objects = append(o.Objects, remaining)
	}
	if env.Problem.Message != "" {
		o.Reason = env.Problem.Message
	}
}

// terminationReason says what the namespace controller is waiting for.
func terminationReason(namespace *corev1.Namespace) string {
	reason, separator := "waiting for namespace "+namespace.Name+" to be deleted", ": "
	for _, condition := range namespace.Status.Conditions {
		if condition.Status == corev1.ConditionTrue {
			reason += fmt.Sprintf("%s%s: %s", separator, condition.Type, condition.Message)
			separator = "; "
		}
	}
	return reason
}

// outputsOf merges the status fields of kro instances. A name that several have is prefixed with each one's Kind/name.
func outputsOf(objects []*unstructured.Unstructured) map[string]any {
	byName := map[string][]*unstructured.Unstructured{}
	for _, object := range objects {
		if inspect.IsKroInstance(object) {
			for name := range ready.Outputs(object) {
				byName[name] = append(byName[name], object)
			}
		}
	}
	outputs := map[string]any{}
	for name, instances := range byName {
		for _, instance := range instances {
			key := name
			if len(instances) > 1 {
				key = apply.RefOf(instance).String() + ":" + name
			}
			outputs[key] = ready.Outputs(instance)[name]
		}
	}
	return outputs
}
