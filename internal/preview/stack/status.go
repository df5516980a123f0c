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

// Status says how the named members stand. Each must come after those it depends on.
func (r *Registry) Status(ctx context.Context, cluster string, names []string) ([]Member, error) {
	at, err := r.site(ctx, cluster)
	if err != nil {
		return nil, err
	}
	members, err := at.read(ctx, names)
	for index := 0; err == nil && index < len(members); index++ {
		err = at.judge(ctx, &members[index], members[:index])
	}
	return members, err
}

// KroKinds lists the kinds that the kro definitions among the members define.
func KroKinds(members []Member) []schema.GroupKind {
	var kinds []schema.GroupKind
	for _, member := range members {
		if defines := member.entry.Value.Defines; defines != nil && isKroDefinition(member.Object) {
			kinds = append(kinds, defines.GroupVersionKind().GroupKind())
		}
	}
	return kinds
}

func isKroDefinition(ref apply.Ref) bool {
	return ref.GroupKind() == inspect.KroDefinitions.GroupVersionKind().GroupKind()
}

func (s site) read(ctx context.Context, names []string) ([]Member, error) {
	members := make([]Member, len(names))
	return members, apply.Each(names, func(index int, name string) error {
		e, err := s.records.Get(ctx, recordKey(s.cluster, name))
		members[index] = Member{Name: name, Object: e.Value.Object, entry: e}
		if err == nil && e.Exists() {
			members[index].live, err = s.get(ctx, e.Value.Object)
		}
		return err
	})
}

// get reads a shared object. With least privilege, reading in a registry
// namespace that is yet to be made is forbidden rather than fruitless.
func (s site) get(ctx context.Context, ref apply.Ref) (*unstructured.Unstructured, error) {
	live, err := s.applier.Get(ctx, ref)
	if !apierrors.IsForbidden(err) || ref.Namespace == "" || s.options.Grant.ClusterRole == "" {
		return live, err
	}
	_, namespaceErr := kubeclient.For[*corev1.Namespace](s.client, kubeclient.Namespaces).Get(ctx, ref.Namespace)
	if apierrors.IsNotFound(namespaceErr) {
		return nil, nil
	}
	return nil, err
}

// blocker finds a dependency that is not ready.
func blocker(member Member, earlier []Member) *Member {
	for index, other := range earlier {
		if other.State != ready.Ready && slices.Contains(member.entry.Value.After, other.Name) {
			return &earlier[index]
		}
	}
	return nil
}

func (s site) judge(ctx context.Context, member *Member, earlier []Member) (err error) {
	r := member.entry.Value
	inspector := inspect.Inspector{
		Client: s.client, Namespace: r.Object.Namespace, KroKinds: KroKinds(earlier), Timeout: s.options.Timeout, Now: s.options.Now(),
	}
	written := s.isBorrowed(*member) || (member.live != nil && apply.HashOf(member.live) == r.Hash)
	switch waitsFor := blocker(*member, earlier); {
	case r.Removal.Decided:
		member.Verdict = waiting("being removed")
	case written:
		member.Verdict, err = s.judgeLive(ctx, inspector, *member)
	case waitsFor != nil:
		member.Verdict = waiting("waiting for " + waitsFor.Name)
	case r.Problem.Refused:
		member.Verdict = ready.Verdict{State: ready.Failed, Reason: r.Problem.Message}
	case r.Problem.Message != "":
		member.Verdict = inspector.Overdue(waiting(r.Problem.Message), r.AppliedAt)
	default:
		member.Verdict = waiting("not written yet")
	}
	return err
}

// judgeLive also wants a definition's kind to be served, which can lag its conditions.
func (s site) judgeLive(ctx context.Context, inspector inspect.Inspector, member Member) (ready.Verdict, error) {
	r := member.entry.Value
	since := r.AppliedAt
	if s.isBorrowed(member) {
		since = member.live.GetCreationTimestamp().Time
	} else if since.IsZero() { // written a moment ago by a pass that has yet to save
		since = inspector.Now
	}
	verdicts, err := inspector.Judge(ctx, inspect.Subject{Live: member.live, AppliedAt: since})
	if err != nil {
		return ready.Verdict{}, fmt.Errorf("%s: %w", member.Name, err)
	}
	if verdicts[0].State != ready.Ready || r.Defines == nil {
		return verdicts[0], nil
	}
	_, err = s.client.Resolve(ctx, r.Defines.GroupVersionKind())
	if kubeclient.IsUnknownKind(err) {
		return inspector.Overdue(waiting("waiting for the cluster to serve "+r.Defines.Kind), since), nil
	}
	return verdicts[0], err
}

func waiting(reason string) ready.Verdict {
	return ready.Verdict{State: ready.Provisioning, Reason: reason}
}

// problemOf names the one cause of a failed write that has a better wording than the apiserver's.
func problemOf(ref apply.Ref, err error) apply.Problem {
	if kubeclient.IsUnknownKind(err) && isKroDefinition(ref) {
		return apply.Problem{Message: "kro is not installed: the cluster does not serve " + ref.APIVersion + " " + ref.Kind, Refused: true}
	}
	return apply.ProblemOf(err)
}
