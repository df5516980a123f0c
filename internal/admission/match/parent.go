package match

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/kinds"
)

// ErrNoParent is the error of a selector on the subresource of an object that does not exist.
var ErrNoParent = errors.New("not found")

// carriesOwnKind reports whether the request's object is a subresource's own, such as PodExecOptions or an Eviction.
// Its labels are then missing, or chosen by the caller, so they say nothing about the object that is acted on.
func (r *Attributes) carriesOwnKind() bool {
	if r.Subresource == "" {
		return false
	}
	subresource, ok := kinds.SubresourceOf(r.Kind.Kind)
	return ok && subresource.Name == r.Subresource
}

// selectsByParent reports whether the rule would read the parent of a subresource that it covers.
func (r Rule) selectsByParent() bool {
	selects := len(r.Labels)+len(r.Annotations) > 0 || r.LabelSelector != nil || r.Deleting != nil
	return selects && !r.Gatekeeper && !r.OwnLabels
}

// selected gives the object whose labels, annotations and deletion timestamp the rule tests.
func (r *compiled) selected(req *Attributes, own *Object) (*Object, error) {
	switch {
	case !req.carriesOwnKind() || !r.selectsByParent():
		return own, nil
	case req.Parent == nil:
		return nil, errors.New("a selector on a subresource needs a cluster to read the parent from")
	}
	return req.Parent()
}

// Parents lists the resources that are read to test a policy's rules, and those of the exceptions to it, on subresources.
func Parents(policy, exceptions Rules) []schema.GroupResource {
	var parents []schema.GroupResource
	for _, rule := range policy.WithDefaults() {
		if !rule.selectsByParent() && !slices.ContainsFunc(exceptions, Rule.selectsByParent) {
			continue
		}
		route := compiled{Rule: rule}
		for _, request := range subresourceRequests(rule) {
			parent := request.Resource.GroupResource()
			if route.explainRoute(&request) == Matched && !slices.Contains(parents, parent) {
				parents = append(parents, parent)
			}
		}
	}
	return parents
}

// subresourceRequests gives a request for each subresource with a kind of its own that the rule might cover.
func subresourceRequests(rule Rule) []Attributes {
	version := "v1"
	if len(rule.Versions) > 0 {
		version = rule.Versions[0]
	}

	var requests []Attributes
	for _, kind := range kinds.SubresourceKinds() {
		subresource, _ := kinds.SubresourceOf(kind.Kind)
		parents := []schema.GroupResource{{Group: subresource.Group, Resource: subresource.Parent}}
		if subresource.Parent == Any {
			parents = scalable(rule)
		}
		for _, parent := range parents {
			requests = append(requests, Attributes{
				Kind: kind.WithVersion(version), Resource: parent.WithVersion(version), Subresource: subresource.Name,
			})
		}
	}
	return requests
}

// scalable lists the built-in resources that have a Scale, and the custom ones that the rule names.
func scalable(rule Rule) []schema.GroupResource {
	resources := []schema.GroupResource{
		{Group: "apps", Resource: "deployments"}, {Group: "apps", Resource: "replicasets"},
		{Group: "apps", Resource: "statefulsets"}, {Resource: "replicationcontrollers"},
	}
	plurals := slices.Clone(rule.Resources)
	for _, kind := range rule.Kinds {
		if len(rule.Resources) == 0 && kind != Any && kind != "Scale" {
			plurals = append(plurals, kinds.Plural(kind))
		}
	}
	for _, group := range rule.Groups {
		for _, plural := range plurals {
			if group != Any && !kinds.IsBuiltinGroup(group) {
				resources = append(resources, schema.GroupResource{Group: group, Resource: plural})
			}
		}
	}
	return resources
}
