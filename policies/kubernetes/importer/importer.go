// Package importer copies a cluster's ValidatingAdmissionPolicies and MutatingAdmissionPolicies, with their bindings,
// to a folder that Postern can load. Start at [Read].
package importer

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/imported"
	"postern.dev/postern/policies/kubernetes"
)

// An Import is what was taken from a cluster, and what was not.
type Import struct {
	Policies int `json:"policies"`
	Bindings int `json:"bindings"`
	// Skipped is what Postern will not enforce.
	Skipped []imported.Remark `json:"skipped"`
	// Notes are about what was taken.
	Notes []imported.Remark `json:"notes"`

	// Folder has a file for each policy, with its bindings.
	imported.Folder `json:"-"`
}

// Read takes each policy that Postern can load. It changes nothing in the cluster, and fails rather than give a part.
// Parameters stay in the cluster, where their owners go on editing them.
func Read(ctx context.Context, kube *kubeclient.Client) (*Import, error) {
	byKind, err := listAll(ctx, kube)
	if err != nil {
		return nil, err
	}
	if len(byKind[kubernetes.Validating])+len(byKind[kubernetes.Mutating]) == 0 {
		return nil, fault.NotFound.Errorf("the cluster at %s has no admission policies", kube.Server())
	}

	im := &Import{Skipped: []imported.Remark{}, Notes: []imported.Remark{}, Folder: imported.Folder{}}
	for _, kind := range []string{kubernetes.Mutating, kubernetes.Validating} {
		left := byKind[kind+kubernetes.BindingSuffix]
		for _, policy := range byKind[kind] {
			binds := func(binding *unstructured.Unstructured) bool {
				return object.String(binding.Object, "spec", "policyName") == policy.GetName()
			}
			own := slices.DeleteFunc(slices.Clone(left), func(binding *unstructured.Unstructured) bool { return !binds(binding) })
			im.take(policy, own)
			left = slices.DeleteFunc(left, binds)
		}
		for _, binding := range left {
			im.Skipped = append(im.Skipped, imported.About(binding, "its policy is missing"))
		}
	}
	return im, nil
}

// listAll reads each kind in the version that the cluster prefers. The apiserver lists by name.
func listAll(ctx context.Context, kube *kubeclient.Client) (map[string][]*unstructured.Unstructured, error) {
	discovery, err := kube.Discover(ctx)
	if err != nil {
		return nil, err
	}
	byKind := map[string][]*unstructured.Unstructured{}
	for _, served := range discovery.Resources {
		if !served.Preferred || served.Group != admissionv1.GroupName || !strings.Contains(served.Kind, "AdmissionPolicy") {
			continue
		}
		byKind[served.Kind], err = kubeclient.For[*unstructured.Unstructured](kube, served.Resource).Collect(ctx, kubeclient.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("list %s.%s: %w", served.Plural, served.Group, err)
		}
	}
	return byKind, nil
}

// take takes a policy with all of its bindings, or nothing.
func (im *Import) take(policy *unstructured.Unstructured, bindings []*unstructured.Unstructured) {
	objects := []*unstructured.Unstructured{imported.AsWritten(policy)}
	for _, binding := range bindings {
		objects = append(objects, imported.AsWritten(binding))
	}
	set, refusal := compile(objects)
	if reason := cmp.Or(generatedBy(policy), refusal); reason != "" {
		im.Skipped = append(im.Skipped, imported.About(policy, reason))
		return
	}

	folder := strings.ToLower(strings.TrimSuffix(policy.GetKind(), "AdmissionPolicy"))
	im.Add(folder+"/"+policy.GetName()+".yaml", objects...)
	im.Policies++
	im.Bindings += len(bindings)
	if len(bindings) == 0 {
		im.Notes = append(im.Notes, imported.About(policy, "it has no binding, so it judges nothing"))
		return
	}
	for _, need := range set.Policies[0].Inventory {
		note := fmt.Sprintf("its parameters (%s) stay in the cluster: give them to check with --inventory, or copy them here", need)
		im.Notes = append(im.Notes, imported.About(policy, note))
	}
}

// generatedBy says why a policy that another program keeps should stay with that program.
func generatedBy(policy *unstructured.Unstructured) string {
	if policy.GetLabels()[naming.ModuleLabel] != "" {
		return "it confines an install of Postern, so only the apiserver can enforce it"
	}
	if owners := policy.GetOwnerReferences(); len(owners) > 0 {
		return fmt.Sprintf("it is generated from %s %s: import that instead", owners[0].Kind, owners[0].Name)
	}
	return ""
}

// The position in a load error, which means nothing for an object that has no file.
var errorPosition = regexp.MustCompile(`(?m)^cluster[:\d]+ (not enforced: )?`)

// compile says why Postern would not load some objects together, or "".
func compile(objects []*unstructured.Unstructured) (policies.Set, string) {
	var content policies.Content
	for _, u := range objects {
		content.Documents = append(content.Documents, document.Document{File: "cluster", Line: 1, Value: u.Object})
	}
	set, err := kubernetes.Dialect.Compile(content, policies.Settings{})
	if err = cmp.Or(err, set.Notices.Err()); err != nil {
		return set, errorPosition.ReplaceAllString(err.Error(), "")
	}
	return set, ""
}
