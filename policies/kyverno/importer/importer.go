// Package importer copies what a cluster's Kyverno enforces in CEL to a folder that Postern can load. Start at [Read].
package importer

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/imported"
	"postern.dev/postern/policies/kyverno"
)

// An Import is what was taken from a cluster, and what was not.
type Import struct {
	Policies   int `json:"policies"`
	Exceptions int `json:"exceptions"`
	// Skipped is what Postern will not enforce: whole objects, and parts of those that were taken.
	Skipped []imported.Remark `json:"skipped"`
	// Notes are about what was taken.
	Notes []imported.Remark `json:"notes"`

	// Folder has a file for each object, as kind/namespace/name.yaml.
	imported.Folder `json:"-"`
}

// Read takes all that Postern can load. It changes nothing in the cluster, and fails rather than give a part.
func Read(ctx context.Context, kube *kubeclient.Client) (*Import, error) {
	stored, err := listAll(ctx, kube)
	if err != nil {
		return nil, err
	}
	if len(stored) == 0 {
		return nil, fault.NotFound.Errorf("the cluster at %s has no Kyverno policies", kube.Server())
	}
	im := &Import{Skipped: []imported.Remark{}, Folder: imported.Folder{}}
	im.Notes = []imported.Remark{{
		Kind: "ConfigMap", Name: "kyverno",
		Reason: "its resourceFilters and webhook exclusions are not taken: write an Exception for each that you need",
	}}
	for _, u := range stored {
		im.take(imported.AsWritten(u))
	}
	return im, nil
}

// listAll reads every policy and exception, so that a kind unknown to Postern is reported too.
func listAll(ctx context.Context, kube *kubeclient.Client) ([]*unstructured.Unstructured, error) {
	discovery, err := kube.Discover(ctx)
	if err != nil {
		return nil, err
	}
	for _, down := range discovery.Unavailable {
		if kyverno.IsGroup(down.Group) {
			return nil, fault.Unavailable.Errorf("the cluster is not serving %s just now", down)
		}
	}
	var all []*unstructured.Unstructured
	for _, served := range discovery.Resources {
		if !served.Preferred || !kyverno.IsGroup(served.Group) || !strings.Contains(served.Kind, "Policy") {
			continue
		}
		objects, err := kubeclient.For[*unstructured.Unstructured](kube, served.Resource).Collect(ctx, kubeclient.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("list %s.%s: %w", served.Plural, served.Group, err)
		}
		all = append(all, objects...)
	}
	slices.SortStableFunc(all, func(a, b *unstructured.Unstructured) int { return cmp.Compare(fileOf(a), fileOf(b)) })
	return all, nil
}

func fileOf(u *unstructured.Unstructured) string {
	return path.Join(strings.ToLower(u.GetKind()), u.GetNamespace(), u.GetName()+".yaml")
}

func (im *Import) take(u *unstructured.Unstructured) {
	if !im.dropUnsupportedRules(u) {
		return
	}
	im.dropMutateExisting(u)
	set, refusal := compile(u)
	switch {
	case refusal != "":
		im.Skipped = append(im.Skipped, about(u, refusal))
		return
	case u.GetKind() == "PolicyException":
		im.Exceptions++
	case len(set.Policies) == 0:
		im.Skipped = append(im.Skipped, about(u, "it is turned off at admission"))
		return
	default:
		im.Policies++
		for _, need := range set.Policies[0].Inventory {
			im.Notes = append(im.Notes, about(u, fmt.Sprintf("it reads %s from the cluster: give those to check with --inventory", need)))
		}
	}
	im.Add(fileOf(u), u)
}

// dropUnsupportedRules keeps those of a ClusterPolicy's rules that load by themselves. It is false if none is left.
func (im *Import) dropUnsupportedRules(u *unstructured.Unstructured) bool {
	spec := object.Map(u.Object, "spec")
	rules := object.List(spec, "rules")
	if len(rules) == 0 {
		return true
	}
	var kept []any
	for _, rule := range rules {
		spec["rules"] = []any{rule}
		if _, refusal := compile(u); refusal != "" {
			im.Skipped = append(im.Skipped, about(u, refusal))
			continue
		}
		kept = append(kept, rule)
	}
	spec["rules"] = kept
	return len(kept) > 0
}

func (im *Import) dropMutateExisting(u *unstructured.Unstructured) {
	evaluation := object.Map(u.Object, "spec", "evaluation")
	if object.Value(evaluation, "mutateExisting", "enabled") == true {
		delete(evaluation, "mutateExisting")
		im.Skipped = append(im.Skipped, about(u, "mutateExisting: Postern mutates an object only when it is written"))
	}
}

func about(u *unstructured.Unstructured, reason string) imported.Remark {
	return imported.Remark{Kind: u.GetKind(), Name: path.Join(u.GetNamespace(), u.GetName()), Reason: reason}
}

// The position and the name in a load error, which a remark has no need of.
var errorPlace = regexp.MustCompile(`(?m)^cluster[:\d]+ (not enforced: )?(\w+ \S+: )?`)

// compile says why Postern would not load an object, or "".
func compile(u *unstructured.Unstructured) (policies.Set, string) {
	content := policies.Content{Documents: []document.Document{{File: "cluster", Line: 1, Value: u.Object}}}
	set, err := kyverno.Dialect.Compile(content, policies.Settings{})
	if err = cmp.Or(err, set.Notices.Err()); err != nil {
		return set, errorPlace.ReplaceAllString(err.Error(), "")
	}
	return set, ""
}
