package installer

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"postern.dev/postern/infra"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/kubeclient"
)

const (
	admissionAPI = "admissionregistration.k8s.io/v1"
	rbacAPI      = "rbac.authorization.k8s.io/v1"
	helmRelease  = "meta.helm.sh/release-name"
)

var (
	namespaceType      = apply.Type{APIVersion: "v1", Kind: "Namespace"}
	secretType         = apply.Type{APIVersion: "v1", Kind: "Secret"}
	deploymentType     = apply.Type{APIVersion: "apps/v1", Kind: "Deployment"}
	accountType        = apply.Type{APIVersion: "v1", Kind: "ServiceAccount"}
	clusterBindingType = apply.Type{APIVersion: rbacAPI, Kind: "ClusterRoleBinding"}
	definitionType     = apply.Type{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"}
	policyBindingType  = apply.Type{APIVersion: admissionAPI, Kind: "ValidatingAdmissionPolicyBinding"}
)

// removalOrder has every kind that holds no data. Webhooks go before the pods
// that answer them, and rights before the policy that confines them.
var removalOrder = []apply.Type{
	{APIVersion: admissionAPI, Kind: "ValidatingWebhookConfiguration"},
	{APIVersion: admissionAPI, Kind: "MutatingWebhookConfiguration"},
	deploymentType,
	{APIVersion: "policy/v1", Kind: "PodDisruptionBudget"},
	{APIVersion: "v1", Kind: "ResourceQuota"},
	{APIVersion: "v1", Kind: "Service"},
	{APIVersion: "networking.k8s.io/v1", Kind: "NetworkPolicy"},
	{APIVersion: "cert-manager.io/v1", Kind: "Certificate"},
	{APIVersion: "cert-manager.io/v1", Kind: "Issuer"},
	{APIVersion: "v1", Kind: "ConfigMap"},
	secretType,
	clusterBindingType,
	{APIVersion: rbacAPI, Kind: "RoleBinding"},
	{APIVersion: rbacAPI, Kind: "ClusterRole"},
	{APIVersion: rbacAPI, Kind: "Role"},
	accountType,
	policyBindingType,
	{APIVersion: admissionAPI, Kind: "ValidatingAdmissionPolicy"},
}

func isWebhook(t apply.Type) bool {
	return kinds.StageOf(t.GroupKind()) == kinds.Webhooks
}

// inventory finds what is installed by its labels, so that it depends on neither the configuration nor the version.
func (in Installer) inventory(ctx context.Context, types ...apply.Type) ([]*unstructured.Unstructured, error) {
	lists, failures := make([][]*unstructured.Unstructured, len(types)), make([]error, len(types))
	_ = apply.Each(types, func(i int, t apply.Type) error {
		lists[i], failures[i] = in.list(ctx, t, labels.Set(infra.Labels(in.Module)).String())
		return nil
	})
	if err := cmp.Or(failures...); err != nil { // one cause tends to fail them all
		return nil, err
	}
	installed := slices.DeleteFunc(slices.Concat(lists...), in.isCopy)
	for _, object := range installed {
		ref := apply.RefOf(object)
		release := object.GetAnnotations()[helmRelease]
		if release != "" && ref.Type != definitionType { // Helm's uninstall leaves the CRDs behind
			return nil, fault.Conflict.Errorf("%s belongs to the Helm release %s; use Helm for this install", ref, release)
		}
	}
	return installed, nil
}

// isCopy is true of an object that has the install's labels where no install puts one, as a user's backup of a Secret does.
// Only rights and admission's own Secrets are written outside the system namespace.
func (in Installer) isCopy(object *unstructured.Unstructured) bool {
	namespace := object.GetNamespace()
	if namespace == in.Module.StoreNamespace() && object.GetKind() == secretType.Kind {
		return object.GetName() != infra.AuthoritySecret(in.Module) && object.GetName() != infra.WebhookSecret(in.Module)
	}
	return namespace != "" && namespace != in.Module.SystemNamespace() && object.GetAPIVersion() != rbacAPI
}

// list gives objects' metadata, from all namespaces. A kind that is not served has none.
func (in Installer) list(ctx context.Context, t apply.Type, selector string) ([]*unstructured.Unstructured, error) {
	resource, err := in.Client.Resolve(ctx, t.GroupVersionKind())
	if kubeclient.IsUnknownKind(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	options := kubeclient.ListOptions{LabelSelector: selector}
	partials, err := kubeclient.For[*metav1.PartialObjectMetadata](in.Client, resource).Collect(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", resource.Plural, err)
	}
	objects := make([]*unstructured.Unstructured, len(partials))
	for i, partial := range partials {
		objects[i] = objectAt(apply.Ref{Type: t, Namespace: partial.Namespace, Name: partial.Name})
		objects[i].SetUID(partial.UID)
		objects[i].SetDeletionTimestamp(partial.DeletionTimestamp)
		objects[i].SetLabels(partial.Labels)
		objects[i].SetAnnotations(partial.Annotations)
	}
	return objects, nil
}

func objectAt(ref apply.Ref) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(ref.GroupVersionKind())
	object.SetNamespace(ref.Namespace)
	object.SetName(ref.Name)
	return object
}

func (in Installer) remove(ctx context.Context, objects []*unstructured.Unstructured, action apply.Action, report *Report) error {
	for _, object := range objects {
		if err := in.applier().Delete(ctx, object); err != nil {
			return err
		}
		report.add(apply.RefOf(object), action)
	}
	return nil
}
