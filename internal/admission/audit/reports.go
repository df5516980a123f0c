package audit

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/admission/report"
	"postern.dev/postern/internal/state"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
)

// A report's labels say which object it is about, and of which resource. Its annotation is a digest of its results.
const (
	subjectLabel     = "audit.postern.dev/uid"
	resourceLabel    = "audit.postern.dev/resource"
	digestAnnotation = "audit.postern.dev/digest"
)

const parallelCalls = 8

// The two kinds of report.
var (
	namespacedReports = reportResource("PolicyReport", true)
	clusterReports    = reportResource("ClusterPolicyReport", false)
)

func reportResource(kind string, namespaced bool) kubeclient.Resource {
	return kubeclient.Resource{
		Group: "wgpolicyk8s.io", Version: "v1alpha2", Kind: kind, Plural: strings.ToLower(kind) + "s", Namespaced: namespaced,
	}
}

// reports keeps one PolicyReport for each object that has findings.
type reports struct {
	*Auditor
	policies []*policies.Policy
	// served are the kinds of report that the cluster has. There are none in shadow mode.
	served []kubeclient.Resource
	held   heldReports
}

func (a *Auditor) findReports(ctx context.Context) (*reports, error) {
	r := &reports{Auditor: a, policies: a.Evaluator.Policies(ctx).Policies}
	if a.Evaluator.Shadow() {
		return r, nil
	}
	for _, kind := range []kubeclient.Resource{namespacedReports, clusterReports} {
		_, err := r.metadata(kind).List(ctx, kubeclient.ListOptions{Limit: 1})
		switch {
		case err == nil:
			r.served = append(r.served, kind)
		case !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err):
			return nil, fmt.Errorf("list %s: %w", kind.Plural, err)
		}
	}
	return r, nil
}

func (r *reports) metadata(kind kubeclient.Resource) kubeclient.Collection[*metav1.PartialObjectMetadata] {
	return kubeclient.For[*metav1.PartialObjectMetadata](r.Kube, kind)
}

// update brings the reports on a page of objects up to date. It names the writes that were refused, which no retry would mend.
func (r *reports) update(
	ctx context.Context, resource kubeclient.Resource, items []*unstructured.Unstructured, judged []report.Object,
) (refused []string, err error) {
	kind := clusterReports
	if resource.Namespaced {
		kind = namespacedReports
	}
	judged = slices.DeleteFunc(slices.Clone(judged), func(object report.Object) bool { return len(object.Findings) == 0 })
	switch {
	case !r.Reports || r.Evaluator.Shadow():
		return nil, nil
	case !slices.Contains(r.served, kind) && len(judged) > 0:
		return []string{fmt.Sprintf("%s: the cluster lacks this kind, or Postern may not list it; or turn audit.reports off",
			groupResource(kind))}, nil
	case !slices.Contains(r.served, kind):
		return nil, nil
	}
	existing, err := r.existing(ctx, kind, resource, items)
	if err != nil {
		return nil, err
	}

	var writes []func() error
	for _, object := range judged {
		wanted, err := r.reportOn(resource, object)
		if err != nil {
			return nil, err
		}
		if existing[object.UID].digest != wanted.Annotations[digestAnnotation] {
			writes = append(writes, func() error { return r.apply(ctx, kind, wanted) })
		}
		delete(existing, object.UID)
	}
	for _, mended := range existing {
		writes = append(writes, func() error { return r.remove(ctx, kind, mended) })
	}
	return writeAll(writes)
}

func writeAll(writes []func() error) (refused []string, err error) {
	errs := make([]error, len(writes))
	var group errgroup.Group
	group.SetLimit(parallelCalls)
	for i, write := range writes {
		group.Go(func() error {
			errs[i] = write()
			return nil
		})
	}
	_ = group.Wait() // each write's error is in errs

	for _, err := range errs {
		switch {
		case err == nil:
		case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsRequestEntityTooLargeError(err):
			refused = append(refused, err.Error())
		default:
			return nil, err
		}
	}
	return refused, nil
}

func (r *reports) reportOn(resource kubeclient.Resource, object report.Object) (*report.PolicyReport, error) {
	timeless, err := json.Marshal(report.NewPolicyReport(object, r.Module, r.policies, time.Time{}))
	if err != nil {
		return nil, err
	}
	wanted := report.NewPolicyReport(object, r.Module, r.policies, r.Now())
	maps.Copy(wanted.Labels, r.Module.Labels())
	wanted.Labels[subjectLabel], wanted.Labels[resourceLabel] = object.UID, labelOf(resource)
	wanted.Annotations = map[string]string{digestAnnotation: state.Hash(string(timeless))}
	return wanted, nil
}

func labelOf(resource kubeclient.Resource) string {
	return state.Hash(groupResource(resource).String())
}

func (r *reports) apply(ctx context.Context, kind kubeclient.Resource, wanted *report.PolicyReport) error {
	options := kubeclient.ApplyOptions{FieldManager: string(r.Module) + "-audit", Force: true}
	_, err := kubeclient.For[*report.PolicyReport](r.Kube, kind).Apply(ctx, wanted, options)
	// The object's namespace may be going, or gone.
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return fmt.Errorf("write the report on %s %s: %w", wanted.Scope.Kind, wanted.Scope.Name, err)
	}
	return nil
}

func (r *reports) remove(ctx context.Context, kind kubeclient.Resource, old writtenReport) error {
	err := r.metadata(kind).In(old.namespace).Delete(ctx, old.name, kubeclient.DeleteOptions{UID: old.uid})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("remove %s %s: %w", kind.Kind, old.name, err)
	}
	return nil
}

// sweep removes the reports on resources that no policy judges any more. The cluster removes those whose object is deleted.
func (r *reports) sweep(ctx context.Context, audited []kubeclient.Resource) error {
	selector := r.Module.Selector() + "," + resourceLabel
	if r.Reports && len(audited) > 0 {
		kept := make([]string, len(audited))
		for i, resource := range audited {
			kept[i] = labelOf(resource)
		}
		selector += fmt.Sprintf(",%s notin (%s)", resourceLabel, strings.Join(kept, ","))
	}

	for _, kind := range r.served {
		for old, err := range r.metadata(kind).All(ctx, kubeclient.ListOptions{LabelSelector: selector}) {
			if err == nil {
				err = r.remove(ctx, kind, asWritten(old))
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
