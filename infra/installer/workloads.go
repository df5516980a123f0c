package installer

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"postern.dev/postern/infra"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/inventory"
	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
)

// workloadKinds start with DaemonSets, which bring a new node its network and storage.
var workloadKinds = []schema.GroupKind{
	{Group: "apps", Kind: "DaemonSet"}, {Group: "apps", Kind: "StatefulSet"}, {Group: "apps", Kind: "Deployment"},
	{Group: "apps", Kind: "ReplicaSet"}, {Kind: "ReplicationController"},
	{Group: "batch", Kind: "CronJob"}, {Group: "batch", Kind: "Job"}, {Kind: "Pod"},
}

const workloadsPerPage = 250

// A DeniedWorkload is running, and the policies would deny it or its next pod.
type DeniedWorkload struct {
	Kind      string             `json:"kind"`
	Namespace string             `json:"namespace"`
	Name      string             `json:"name"`
	Findings  []policies.Finding `json:"findings"`
	// Exception is the document that would spare it.
	Exception Exception `json:"exception"`
}

// DeniedWorkloads judges what runs in the namespaces that an install's webhooks would cover. It writes nothing.
// With an error it also gives those found so far.
func (in Installer) DeniedWorkloads(ctx context.Context, spec *infra.Spec, evaluator *admission.Evaluator) ([]DeniedWorkload, error) {
	if !spec.Denies() {
		return nil, nil
	}
	covered, err := in.coveredNamespaces(ctx, spec)
	if err != nil || len(covered) == 0 {
		return nil, err
	}
	s := survey{evaluator: evaluator, covered: covered, cluster: &inventory.Live{Kube: in.Client, MaxAge: time.Hour}}
	for _, kind := range workloadKinds {
		resource := kubeclient.Resource(kinds.Must(kind.Group, kind.Kind))
		if err := s.list(ctx, kubeclient.For[*unstructured.Unstructured](in.Client, resource)); err != nil {
			return s.denied, fmt.Errorf("%s: %w", resource.Plural, err)
		}
	}
	return s.denied, nil
}

func (in Installer) coveredNamespaces(ctx context.Context, spec *infra.Spec) (sets.Set[string], error) {
	all, err := kubeclient.For[*metav1.PartialObjectMetadata](in.Client, kubeclient.Namespaces).Collect(ctx, kubeclient.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("namespaces: %w", err)
	}
	covered := sets.New[string]()
	for _, namespace := range all {
		covers, err := spec.Covers(namespace)
		if err != nil {
			return nil, err
		}
		if covers {
			covered.Insert(namespace.Name)
		}
	}
	return covered, nil
}

// A survey collects the denied workloads, a page at a time.
type survey struct {
	evaluator *admission.Evaluator
	cluster   policies.Cluster
	covered   sets.Set[string]
	denied    []DeniedWorkload
}

func (s *survey) list(ctx context.Context, workloads kubeclient.Collection[*unstructured.Unstructured]) error {
	options := kubeclient.ListOptions{Limit: workloadsPerPage}
	for {
		page, err := workloads.List(ctx, options)
		if err != nil {
			return err
		}
		if err := s.judge(ctx, page.Items); err != nil || page.Continue == "" {
			return err
		}
		options.Continue = page.Continue
	}
}

func (s *survey) judge(ctx context.Context, page []*unstructured.Unstructured) error {
	var running []map[string]any
	for _, workload := range page {
		if s.covered.Has(workload.GetNamespace()) && !hasEnded(workload) && !belongsToWorkload(workload) {
			running = append(running, workload.Object)
		}
	}
	// They are not judged as stored, since admission mutates whatever is written next, and that may mend it.
	results, err := s.evaluator.Check(ctx, running, admission.CheckOptions{Templates: true, Point: policies.AtAdmission, Cluster: s.cluster})
	for i, checked := range results {
		if checked.Allowed {
			continue
		}
		workload := &unstructured.Unstructured{Object: running[i]}
		denials := slices.DeleteFunc(checked.Findings, func(f policies.Finding) bool { return !f.Denies() })
		s.denied = append(s.denied, DeniedWorkload{
			Kind: workload.GetKind(), Namespace: workload.GetNamespace(), Name: workload.GetName(),
			Findings: denials, Exception: exceptionFor(workload, denials, time.Now()),
		})
	}
	return err
}

// belongsToWorkload is true of such as a Deployment's ReplicaSets and pods, for which their owner is judged.
func belongsToWorkload(child *unstructured.Unstructured) bool {
	owner := metav1.GetControllerOf(child)
	return owner != nil && slices.Contains(workloadKinds, schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind())
}

func hasEnded(workload *unstructured.Unstructured) bool {
	switch workload.GetKind() {
	case "Pod":
		phase := object.Value(workload.Object, "status", "phase")
		return phase == string(corev1.PodSucceeded) || phase == string(corev1.PodFailed)
	case "Job":
		for _, c := range object.Maps(workload.Object, "status", "conditions") {
			if c["status"] == "True" && (c["type"] == "Complete" || c["type"] == "Failed") {
				return true
			}
		}
	}
	return false
}
