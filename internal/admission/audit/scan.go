// Package audit judges what is already in a cluster, one page at a time.
// Start at [Scan.Run] for one pass, or at [Auditor.Tick] for the continuous audit. resources.go chooses what both list.
package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/inventory"
	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/admission/offline"
	"postern.dev/postern/internal/admission/report"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/plan"
	"postern.dev/postern/policies"
)

// DefaultPageSize is how many objects are in memory at once.
const DefaultPageSize = 250

// inventoryAge is long enough that a scan reads what its policies look up only once.
const inventoryAge = time.Hour

// A Scan says what to judge. Kube and Evaluator are required.
type Scan struct {
	Kube      *kubeclient.Client
	Evaluator *admission.Evaluator

	// Namespaces narrows the scan to these, and leaves cluster-scoped objects out.
	Namespaces []string
	// Kinds narrows it to these, each a kind or a plural, with or without its group.
	Kinds    []string
	Selector string
	// SkipOwned leaves out objects that have a controller, such as a Deployment's Pods.
	// A Pod or a workload is left out only if a built-in workload made it, since that is judged in its place.
	SkipOwned bool
	PageSize  int
	// Progress is called after each page that held anything.
	Progress func(Progress)
}

// Progress is how far a scan has come.
type Progress struct {
	Kind string
	// Step counts kinds from 1 to Steps.
	Step, Steps int
	Summary     report.Summary
}

// Run gives each object's verdict to emit. A kind that cannot be listed does not end it, and is named in the summary.
func (s Scan) Run(ctx context.Context, emit func(report.Object) error) (report.Summary, error) {
	if _, err := labels.Parse(s.Selector); err != nil {
		return report.Summary{}, fault.Invalid.Errorf("selector: %w", err)
	}
	resources, unread, err := s.resources(ctx)
	if err != nil {
		return report.Summary{}, err
	}
	namespaces, err := s.namespaces(ctx)
	if err != nil {
		return report.Summary{}, err
	}

	r := scanner{scan: s, emit: emit, cluster: &inventory.Live{Kube: s.Kube, MaxAge: inventoryAge}}
	r.progress = Progress{Steps: len(resources), Summary: report.Summary{Unread: unread}}
	for _, resource := range resources {
		r.progress.Kind = resource.Kind
		r.progress.Step++
		for _, namespace := range namespaces {
			if err := r.list(ctx, resource, namespace); err != nil {
				return r.progress.Summary, err
			}
		}
	}
	return r.progress.Summary, nil
}

// namespaces lists those to scan, with "" for all. One that does not exist is an error, since its report would look clean.
func (s Scan) namespaces(ctx context.Context) ([]string, error) {
	if len(s.Namespaces) == 0 {
		return []string{""}, nil
	}
	names := slices.Compact(slices.Sorted(slices.Values(s.Namespaces)))
	for _, name := range names {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return nil, fault.Invalid.Errorf("%q is not a namespace's name", name)
		}
		_, err := kubeclient.For[*metav1.PartialObjectMetadata](s.Kube, kubeclient.Namespaces).Get(ctx, name)
		switch {
		case apierrors.IsNotFound(err):
			return nil, fault.Invalid.Errorf("there is no namespace %s", name)
		case err != nil && !apierrors.IsForbidden(err):
			return nil, fmt.Errorf("namespace %s: %w", name, err)
		}
	}
	return names, nil
}

// A scanner is the state of one run of a Scan.
type scanner struct {
	scan     Scan
	emit     func(report.Object) error
	cluster  *inventory.Live
	progress Progress
}

func (r *scanner) list(ctx context.Context, resource kubeclient.Resource, namespace string) error {
	collection := kubeclient.For[*unstructured.Unstructured](r.scan.Kube, resource).In(namespace)
	options := kubeclient.ListOptions{LabelSelector: r.scan.Selector, Limit: cmp.Or(r.scan.PageSize, DefaultPageSize)}
	for {
		page, err := listPage(ctx, collection, options)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			r.progress.Summary.Unread = append(r.progress.Summary.Unread, fmt.Sprintf("%s: %v", groupResource(resource), err))
			return nil
		}
		if err := r.report(ctx, resource, page.Items); err != nil {
			return err
		}
		if page.Continue == "" {
			return nil
		}
		options.Continue = page.Continue
	}
}

// listPage goes on with a list that has expired. A kind whose definition has just been deleted has no objects.
func listPage(
	ctx context.Context, collection kubeclient.Collection[*unstructured.Unstructured], options kubeclient.ListOptions,
) (kubeclient.Page[*unstructured.Unstructured], error) {
	for {
		page, err := collection.List(ctx, options)
		if apierrors.IsNotFound(err) {
			return page, nil
		}
		token := renewedToken(err)
		if token == "" || token == options.Continue {
			return page, err
		}
		options.Continue = token
	}
}

// renewedToken is the token with which the apiserver offers to continue an expired list. A scan needs no consistent snapshot.
func renewedToken(err error) string {
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) {
		return refusal.ErrStatus.Continue
	}
	return ""
}

// skipsAsOwned reports whether SkipOwned leaves an object out.
func skipsAsOwned(item *unstructured.Unstructured) bool {
	kind := item.GroupVersionKind().GroupKind()
	if _, isWorkload := object.PodOwner(kind); isWorkload || kind == podKind.GroupKind() {
		return offline.MadeByWorkload(item.Object)
	}
	return metav1.GetControllerOf(item) != nil
}

func (r *scanner) report(ctx context.Context, resource kubeclient.Resource, items []*unstructured.Unstructured) error {
	judged, err := r.scan.judge(ctx, resource, items, r.cluster)
	if err != nil || len(judged) == 0 {
		return err
	}
	for _, described := range judged {
		r.progress.Summary.Count(described)
		if err := r.emit(described); err != nil {
			return err
		}
	}
	if r.scan.Progress != nil {
		r.scan.Progress(r.progress)
	}
	return nil
}

// judge gives the verdicts on a page, without the objects that SkipOwned leaves out.
func (s Scan) judge(
	ctx context.Context, resource kubeclient.Resource, items []*unstructured.Unstructured, cluster policies.Cluster,
) ([]report.Object, error) {
	var objects []map[string]any
	for _, item := range items {
		if !s.SkipOwned || !skipsAsOwned(item) {
			objects = append(objects, item.Object)
		}
	}
	kind := kinds.Kind{
		Group: resource.Group, Version: resource.Version, Kind: resource.Kind, Plural: resource.Plural, Namespaced: resource.Namespaced,
	}
	if len(objects) > 0 {
		s.readInventory(ctx, resource, cluster)
	}
	options := admission.CheckOptions{Stored: true, Templates: true, Cluster: cluster, Kinds: offline.Kinds{kind.GroupKind(): kind}}
	results, err := s.Evaluator.Check(ctx, objects, options)
	if err != nil {
		return nil, err
	}
	judged := make([]report.Object, len(results))
	for i, checked := range results {
		if judged[i], err = report.Describe(checked, plan.Origin{}, s.Evaluator.IgnoredNamespaces()); err != nil {
			return nil, err
		}
	}
	return judged, nil
}

// readInventory has the cluster remember what the policies on a resource read. A policy that was
// left to list a large kind by itself would run out of time, and so would the next. It is they who report an error.
func (s Scan) readInventory(ctx context.Context, resource kubeclient.Resource, cluster policies.Cluster) {
	for _, binding := range s.Evaluator.BindingsAt(ctx, policies.AtScan) {
		if len(binding.Inventory) == 0 || binding.Phase != policies.Validate {
			continue
		}
		matcher, err := match.Compile(rulesOf(binding)...)
		if err == nil && judges(matcher, resource) {
			_, _ = cluster.Inventory(ctx, binding.Inventory)
		}
	}
}
