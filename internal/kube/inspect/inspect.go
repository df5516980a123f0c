// Package inspect judges live objects. It fetches, in a few list calls, the
// evidence that package ready needs, and only when there is something to explain.
// Start at [Inspector.Judge].
package inspect

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/internal/kube/ready"
	"postern.dev/postern/kubeclient"
)

// An Inspector judges the objects of one namespace at one moment.
type Inspector struct {
	Client    *kubeclient.Client
	Namespace string
	// Confined fails a kro instance that has a child anywhere but in Namespace and Elsewhere.
	Confined  bool
	Elsewhere Scope
	KroKinds  []schema.GroupKind
	Grace     ready.Grace
	// Timeout fails whatever is still on its way that long after its write, or after it was last ready.
	Timeout time.Duration
	Now     time.Time
}

// A Subject is an object to judge.
type Subject struct {
	Live      *unstructured.Unstructured
	AppliedAt time.Time
	// JustWritten skips the list calls, since no pod or Event can explain anything yet.
	JustWritten bool
}

// Judge gives a verdict for each subject, in order.
func (i Inspector) Judge(ctx context.Context, subjects ...Subject) ([]ready.Verdict, error) {
	judge := ready.Judge{Now: i.Now, Grace: i.Grace, KroKinds: i.KroKinds}
	verdicts := make([]ready.Verdict, len(subjects))
	var unreadyAt []int
	var unready []*unstructured.Unstructured
	for index, subject := range subjects {
		children, err := i.children(ctx, subject.Live, 0)
		if err != nil {
			return nil, err
		}
		if outsider := i.outsider(children); outsider != "" {
			verdicts[index] = ready.Failure(outsider)
			continue
		}
		judge.Evidence.Children = append(judge.Evidence.Children, children...)
		judge.AppliedAt = subject.AppliedAt
		verdicts[index] = judge.Object(subject.Live)
		if verdicts[index].State != ready.Ready && !subject.JustWritten {
			unreadyAt = append(unreadyAt, index)
			unready = append(unready, subject.Live)
		}
	}
	if err := i.gather(ctx, ready.Needs(unready...), &judge.Evidence); err != nil {
		return nil, err
	}
	for _, index := range unreadyAt {
		judge.AppliedAt = subjects[index].AppliedAt
		since := judge.AppliedAt
		lostReadiness := judge.UnreadySince(subjects[index].Live)
		if !since.IsZero() && lostReadiness.After(since) {
			since = lostReadiness
		}
		verdicts[index] = i.Overdue(judge.Object(subjects[index].Live), since)
	}
	return verdicts, nil
}

// IsReady is a verdict without its reason, which takes fewer calls.
func (i Inspector) IsReady(ctx context.Context, live *unstructured.Unstructured) (bool, error) {
	verdicts, err := i.Judge(ctx, Subject{Live: live, AppliedAt: i.Now, JustWritten: true})
	return err == nil && verdicts[0].State == ready.Ready, err
}

// Overdue turns a wait that has outlasted the timeout into a failure.
func (i Inspector) Overdue(verdict ready.Verdict, since time.Time) ready.Verdict {
	if verdict.State != ready.Provisioning || i.Timeout <= 0 || since.IsZero() || i.Now.Sub(since) <= i.Timeout {
		return verdict
	}
	return ready.Failure(fmt.Sprintf("%s (past the timeout of %s)", verdict.Reason, i.Timeout))
}

func (i Inspector) gather(ctx context.Context, needs ready.Lists, evidence *ready.Evidence) error {
	if i.Namespace == "" {
		return nil
	}
	var group errgroup.Group
	if needs.Pods {
		group.Go(collect(ctx, i, kubeclient.Pods, "", &evidence.Pods))
	}
	if needs.ReplicaSets {
		replicaSets := kubeclient.Resource(kinds.Must("apps", "ReplicaSet"))
		group.Go(collect(ctx, i, replicaSets, "", &evidence.ReplicaSets))
	}
	if needs.Events {
		group.Go(collect(ctx, i, kubeclient.Events, "type="+corev1.EventTypeWarning, &evidence.Events))
	}
	return group.Wait()
}

func collect[T metav1.Object](ctx context.Context, i Inspector, resource kubeclient.Resource, fields string, into *[]T) func() error {
	return func() error {
		for _, namespace := range i.namespaces() {
			found, err := kubeclient.For[T](i.Client, resource).In(namespace).Collect(ctx, kubeclient.ListOptions{FieldSelector: fields})
			if err != nil && (namespace == i.Namespace || !apierrors.IsForbidden(err)) {
				return fmt.Errorf("list %s: %w", resource.Plural, err)
			}
			*into = append(*into, found...)
		}
		return nil
	}
}
