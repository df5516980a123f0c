package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/admission/report"
	"postern.dev/postern/kubeclient"
)

// maxHeldPages bounds the memory, and the part of a tick, that listing one namespace's reports may take.
// It counts in pages of objects, so by default it is 10,000 reports.
const maxHeldPages = 40

// A writtenReport is what an audit needs to know of a report that an earlier one wrote.
type writtenReport struct {
	namespace, name string
	uid             types.UID
	digest          string
}

func asWritten(found *metav1.PartialObjectMetadata) writtenReport {
	return writtenReport{found.Namespace, found.Name, found.UID, found.Annotations[digestAnnotation]}
}

// heldReports are those on one resource in one namespace, by their objects' UIDs. The map is nil if they are too many.
type heldReports struct {
	resource  kubeclient.Resource
	namespace string
	bySubject map[string]writtenReport
}

// existing finds the reports on a page of objects, by the objects' UIDs. For any label selector the apiserver
// goes through all of a namespace's reports. So they are listed once, when the pages reach that namespace.
func (r *reports) existing(
	ctx context.Context, kind, resource kubeclient.Resource, items []*unstructured.Unstructured,
) (map[string]writtenReport, error) {
	found := map[string]writtenReport{}
	var unheld []*unstructured.Unstructured
	for _, item := range items {
		if err := r.hold(ctx, kind, resource, item.GetNamespace()); err != nil {
			return nil, err
		}
		if old, ok := r.held.bySubject[string(item.GetUID())]; ok {
			found[string(item.GetUID())] = old
		} else if r.held.bySubject == nil {
			unheld = append(unheld, item)
		}
	}
	return found, r.findByName(ctx, kind, unheld, found)
}

func (r *reports) hold(ctx context.Context, kind, resource kubeclient.Resource, namespace string) error {
	if r.held.resource == resource && r.held.namespace == namespace {
		return nil
	}
	bySubject := map[string]writtenReport{}
	selector := fmt.Sprintf("%s,%s=%s", r.Module.Selector(), resourceLabel, labelOf(resource))
	for found, err := range r.metadata(kind).In(namespace).All(ctx, kubeclient.ListOptions{LabelSelector: selector}) {
		if err != nil {
			return fmt.Errorf("list %s: %w", kind.Plural, err)
		}
		if len(bySubject) == maxHeldPages*cmp.Or(r.PageSize, DefaultPageSize) {
			bySubject = nil
			break
		}
		bySubject[found.Labels[subjectLabel]] = asWritten(found)
	}
	r.held = heldReports{resource, namespace, bySubject}
	return nil
}

// findByName asks for each object's report. A list of one name costs what a get does, and needs no further right.
func (r *reports) findByName(
	ctx context.Context, kind kubeclient.Resource, items []*unstructured.Unstructured, found map[string]writtenReport,
) error {
	listed := make([][]*metav1.PartialObjectMetadata, len(items))
	var group errgroup.Group
	group.SetLimit(parallelCalls)
	for i, item := range items {
		name := report.PolicyReportName(r.Module, string(item.GetUID()))
		options := kubeclient.ListOptions{LabelSelector: r.Module.Selector(), FieldSelector: "metadata.name=" + name}
		group.Go(func() (err error) {
			listed[i], err = r.metadata(kind).In(item.GetNamespace()).Collect(ctx, options)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("list %s: %w", kind.Plural, err)
	}

	for _, old := range slices.Concat(listed...) {
		found[old.Labels[subjectLabel]] = asWritten(old)
	}
	return nil
}
