package stored

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/kubeclient"
)

// A collection is what one request lists.
type collection struct {
	kind                Kind
	namespace, selector string
}

func (c collection) key() string {
	return c.kind.DefinitionName() + " " + c.namespace + " " + c.selector
}

type list struct {
	Resource kubeclient.Resource          `json:"resource"`
	Items    []*unstructured.Unstructured `json:"items"`
}

func (s *Source) collections(defined map[string]bool) (all []collection) {
	for name := range defined {
		if kind, ok := kindDefinedAs(name); ok {
			all = append(all, collection{kind: kind})
		}
	}
	for _, kind := range AdmissionPolicyKinds {
		all = append(all, collection{kind: kind})
	}
	configMaps := Kind{Name: "ConfigMap", Plural: "configmaps", Versions: v1Only, Namespaced: true}
	for _, namespace := range s.Namespaces {
		for label, value := range ConfigMapLabels {
			all = append(all, collection{configMaps, namespace, label + "=" + value})
		}
	}
	slices.SortFunc(all, func(a, b collection) int { return cmp.Compare(a.key(), b.key()) })
	return all
}

// readLists keeps the last list of a collection that it cannot read.
func (s *Source) readLists(ctx context.Context, collections []collection, hasChanged func(string) bool) (map[string]list, error) {
	found, errs := make([]*list, len(collections)), make([]error, len(collections))
	var group errgroup.Group
	group.SetLimit(parallelLists)
	for i, c := range collections {
		last, known := s.content.Lists[c.key()]
		if known {
			found[i] = &last
		}
		if !known || hasChanged(c.key()) {
			group.Go(func() error {
				fresh, err := s.list(ctx, c)
				found[i], errs[i] = cmp.Or(fresh, found[i]), err
				return nil
			})
		}
	}
	err := errors.Join(group.Wait(), cmp.Or(errs...)) // one cause tends to fail them all

	lists := map[string]list{}
	for i, c := range collections {
		if found[i] != nil {
			lists[c.key()] = *found[i]
		}
	}
	return lists, err
}

// list gives nil for a kind that is defined and not served yet.
func (s *Source) list(ctx context.Context, c collection) (*list, error) {
	for _, version := range c.kind.Versions {
		resource := c.kind.resource(version)
		objects := kubeclient.For[*unstructured.Unstructured](s.Client, resource).In(c.namespace)
		items, err := objects.Collect(ctx, kubeclient.ListOptions{LabelSelector: c.selector})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", resource.Plural, err)
		}
		if resource.Group == admissionv1.GroupName {
			items = slices.DeleteFunc(items, isGenerated)
		}
		for _, item := range items {
			item.SetManagedFields(nil)
			unstructured.RemoveNestedField(item.Object, "status", "violations")
		}
		return &list{Resource: resource, Items: items}, nil
	}
	s.changes.mark(c.key())
	return nil, nil
}

// isGenerated is true of an admission policy that Gatekeeper or Kyverno made of one of its own, which is audited already.
func isGenerated(policy *unstructured.Unstructured) bool {
	return slices.ContainsFunc(policy.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		group, _, _ := strings.Cut(owner.APIVersion, "/")
		return toolOf(group) == Gatekeeper || toolOf(group) == Kyverno
	})
}
