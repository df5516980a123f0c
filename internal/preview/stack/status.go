package stack

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/inspect"
	"postern.dev/postern/internal/kube/ready"
	"postern.dev/postern/kubeclient"
)

// Status gives the readiness of the named members. Each must come after those it depends on.
func (r *Registry) Status(ctx context.Context, cluster string, names []string) ([]Member, error) {
	at, members, err := r.read(ctx, cluster, names)
	for index := 0; err == nil && index < len(members); index++ {
		err = at.assess(ctx, &members[index], members[:index])
	}
	return members, err
}

// KroKinds lists the kinds that the kro definitions among the members define.
func KroKinds(members []Member) []schema.GroupKind {
	var kinds []schema.GroupKind
	for _, member := range members {
		defines := member.record.Value.Defines
		if defines != nil && isKroDefinition(member.Object) {
			kinds = append(kinds, defines.GroupVersionKind().GroupKind())
		}
	}
	return kinds
}

func isKroDefinition(ref apply.Ref) bool {
	return ref.GroupKind() == inspect.KroDefinitions.GroupVersionKind().GroupKind()
}

// read gets the record and the live object of each named member.
func (r *Registry) read(ctx context.Context, cluster string, names []string) (target, []Member, error) {
	at, err := r.target(ctx, cluster)
	if err != nil {
		return target{}, nil, err
	}
	members := make([]Member, len(names))
	return at, members, apply.Each(names, func(index int, name string) error {
		rec, err := r.records.Get(ctx, recordKey(cluster, name))
		members[index] = Member{Name: name, Object: rec.Value.Object, record: rec}
		if err == nil && rec.Exists() {
			members[index].live, err = at.get(ctx, rec.Value.Object)
		}
		return err
	})
}

// get reads a shared object. With least privilege, reading in a registry
// namespace that is yet to be made is Forbidden rather than NotFound.
func (t target) get(ctx context.Context, ref apply.Ref) (*unstructured.Unstructured, error) {
	live, err := t.applier.Get(ctx, ref)
	if !apierrors.IsForbidden(err) || ref.Namespace == "" || t.registry.options.Grant.ClusterRole == "" {
		return live, err
	}
	_, namespaceErr := kubeclient.For[*corev1.Namespace](t.client, kubeclient.Namespaces).Get(ctx, ref.Namespace)
	if apierrors.IsNotFound(namespaceErr) {
		return nil, nil
	}
	return nil, err
}

// blocker finds a dependency that is not ready.
func blocker(member Member, earlier []Member) *Member {
	for index, other := range earlier {
		if other.State != ready.Ready && slices.Contains(member.record.Value.DependsOn, other.Name) {
			return &earlier[index]
		}
	}
	return nil
}

// assess sets a member's verdict. earlier holds those that it may depend on.
func (t target) assess(ctx context.Context, member *Member, earlier []Member) (err error) {
	stored, options := member.record.Value, t.registry.options
	inspector := inspect.Inspector{
		Client: t.client, Namespace: stored.Object.Namespace, KroKinds: KroKinds(earlier), Timeout: options.Timeout, Now: options.Now(),
	}
	applied := t.isExternal(*member) || (member.live != nil && apply.HashOf(member.live) == stored.Hash)
	waitsFor := blocker(*member, earlier)
	switch {
	case stored.Removal.Decided:
		member.Verdict = ready.Waiting("being removed")
	case applied:
		member.Verdict, err = t.assessLive(ctx, inspector, *member)
	case waitsFor != nil:
		member.Verdict = ready.Waiting("waiting for " + waitsFor.Name)
	case stored.Problem.Refused:
		member.Verdict = ready.Failure(stored.Problem.Message)
	case stored.Problem.Message != "":
		member.Verdict = inspector.Overdue(ready.Waiting(stored.Problem.Message), stored.AppliedAt)
	default:
		member.Verdict = ready.Waiting("not written yet")
	}
	return err
}

// assessLive also wants a definition's kind to be served, which can lag its conditions.
func (t target) assessLive(ctx context.Context, inspector inspect.Inspector, member Member) (ready.Verdict, error) {
	stored := member.record.Value
	since := stored.AppliedAt
	if t.isExternal(member) {
		since = member.live.GetCreationTimestamp().Time
	} else if since.IsZero() { // applied a moment ago by a process that has yet to save that
		since = inspector.Now
	}
	verdicts, err := inspector.Judge(ctx, inspect.Subject{Live: member.live, AppliedAt: since})
	if err != nil {
		return ready.Verdict{}, fmt.Errorf("%s: %w", member.Name, err)
	}
	if verdicts[0].State != ready.Ready || stored.Defines == nil {
		return verdicts[0], nil
	}
	_, err = t.client.Resolve(ctx, stored.Defines.GroupVersionKind())
	if kubeclient.IsUnknownKind(err) {
		return inspector.Overdue(ready.Waiting("waiting for the cluster to serve "+stored.Defines.Kind), since), nil
	}
	return verdicts[0], err
}

// problemOf describes a failed apply, and says plainly when the cause is that kro is missing.
func problemOf(ref apply.Ref, err error) apply.Problem {
	if kubeclient.IsUnknownKind(err) && isKroDefinition(ref) {
		return apply.Problem{Message: "kro is not installed: the cluster does not serve " + ref.APIVersion + " " + ref.Kind, Refused: true}
	}
	return apply.ProblemOf(err)
}
