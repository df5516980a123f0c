package match

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/kinds"
)

// A Miss names the field of a rule that a request did not pass, such as "namespaces".
type Miss string

// Matched is the absence of a Miss.
const Matched Miss = ""

// Matches reports whether any rule covers the request. It fails only when a namespace or a parent cannot be read.
func (m Matcher) Matches(req *Attributes) (bool, error) {
	miss, err := m.Explain(req)
	return miss == Matched && err == nil, err
}

// Explain returns Matched, or why the rule that came closest did not cover the request.
func (m Matcher) Explain(req *Attributes) (Miss, error) {
	var closest Miss
	var failure error
	for i := range m.rules {
		miss, err := m.rules[i].explain(req)
		switch {
		case err != nil:
			failure = err
		case miss == Matched:
			return Matched, nil
		}
		if closest == Matched || miss != "kinds" {
			closest = miss
		}
	}
	return closest, failure
}

// CoversRoute reports whether some request with this one's kind, resource, subresource and
// operation could match. It reads nothing else, so an index can remember the answer.
func (m Matcher) CoversRoute(req *Attributes) bool {
	for i := range m.rules {
		if m.rules[i].explainRoute(req) == Matched {
			return true
		}
	}
	return len(m.rules) == 0
}

func (r *compiled) explain(req *Attributes) (Miss, error) {
	if miss := r.explainRoute(req); miss != Matched {
		return miss, nil
	}
	if miss := r.explainNamespace(req); miss != Matched {
		return miss, nil
	}
	if miss := r.explainUser(req); miss != Matched {
		return miss, nil
	}
	if req.Object == nil && req.OldObject == nil {
		return r.explainObject(req, &Object{})
	}
	var first Miss
	for _, object := range [...]*Object{req.Object, req.OldObject} {
		if object == nil {
			continue
		}
		miss, err := r.explainObject(req, object)
		if miss == Matched || err != nil {
			return miss, err
		}
		if first == Matched {
			first = miss
		}
	}
	return first, nil
}

func (r *compiled) explainRoute(req *Attributes) Miss {
	switch {
	case !r.coversKind(req.RouteKind(r.Gatekeeper)) && !r.coversParent(req):
		return "kinds"
	case req.Resource.Resource != "" && !allows(r.Resources, req.Resource.Resource):
		return "resources"
	case !allows(r.Subresources, req.Subresource):
		return "subresources"
	case req.Operation != "" && !allows(r.Operations, req.Operation):
		return "operations"
	}
	return Matched
}

// RouteKind is the request's kind or, when own is set, the kind that the object itself states.
func (r *Attributes) RouteKind(own bool) schema.GroupVersionKind {
	for _, object := range [...]*Object{r.Object, r.OldObject} {
		if own && object != nil && object.Kind.Kind != "" {
			return object.Kind
		}
	}
	return r.Kind
}

func (r *compiled) coversKind(kind schema.GroupVersionKind) bool {
	return allows(r.Kinds, kind.Kind) && allows(r.Groups, kind.Group) && r.coversVersion(kind.Version)
}

func (r *compiled) coversVersion(version string) bool {
	return r.Equivalent || allows(r.Versions, version)
}

// coversParent lets a rule for Deployment cover deployments/scale, whose request names only the plural.
func (r *compiled) coversParent(req *Attributes) bool {
	parent := req.Resource
	if req.Subresource == "" || r.Gatekeeper || !allows(r.Groups, parent.Group) || !r.coversVersion(parent.Version) {
		return false
	}
	return allows(r.Kinds, Any) || slices.Contains(r.Resources, parent.Resource) ||
		slices.ContainsFunc(r.Kinds, func(kind string) bool { return kinds.Plural(kind) == parent.Resource })
}

func (r *compiled) explainNamespace(req *Attributes) Miss {
	namespace := req.EffectiveNamespace()
	namespaced := namespace != "" && !req.IsNamespace()
	switch {
	case r.Scope == Cluster && namespaced, r.Scope == Namespaced && !namespaced:
		return "scope"
	case namespace == "" && r.Gatekeeper:
		return Matched
	case len(r.Namespaces) > 0 && (namespace == "" || !AnyGlob(r.Namespaces, namespace)):
		return "namespaces"
	case namespace != "" && AnyGlob(r.ExcludedNamespaces, namespace):
		return "excludedNamespaces"
	}
	return Matched
}

func (r *compiled) explainObject(req *Attributes, object *Object) (Miss, error) {
	name := object.Name
	if name == "" && !r.Gatekeeper {
		name = req.Name
	}
	switch {
	case len(r.Names) > 0 && !r.coversName(name, object.GenerateName):
		return "names", nil
	case r.name != nil && !r.name.MatchString(cmp.Or(name, object.GenerateName)):
		return "nameRegex", nil
	}

	object, err := r.selected(req, object)
	switch {
	case err != nil:
		return "labels", err
	case !hasAll(object.Labels, r.Labels):
		return "labels", nil
	case !hasAll(object.Annotations, r.Annotations):
		return "annotations", nil
	case r.labelSelector != nil && !r.labelSelector.Matches(labels.Set(object.Labels)):
		return "labelSelector", nil
	case r.Deleting != nil && *r.Deleting != object.Deleting:
		return "deleting", nil
	case r.namespaceSelector != nil:
		return r.explainNamespaceLabels(req, object)
	}
	return Matched, nil
}

func (r *compiled) explainNamespaceLabels(req *Attributes, object *Object) (Miss, error) {
	if req.Namespace == "" && !req.IsNamespace() {
		if r.Gatekeeper {
			return Matched, nil
		}
		return "namespaceSelector", nil
	}
	set, err := req.namespaceLabels(object)
	if err != nil || !r.namespaceSelector.Matches(labels.Set(set)) {
		return "namespaceSelector", err
	}
	return Matched, nil
}

// coversName tries generateName only on patterns that would fit whatever suffix the apiserver adds.
func (r *compiled) coversName(name, generateName string) bool {
	if name != "" && AnyGlob(r.Names, name) {
		return true
	}
	if name != "" && !r.Gatekeeper {
		return false
	}
	return slices.ContainsFunc(r.Names, func(pattern string) bool {
		return strings.HasSuffix(pattern, "*") && Glob(pattern, generateName)
	})
}

func allows(list []string, value string) bool {
	return len(list) == 0 || slices.Contains(list, value) || slices.Contains(list, Any)
}

func hasAll(have, want map[string]string) bool {
	for key, pattern := range want {
		if value, ok := have[key]; !ok || !Glob(pattern, value) {
			return false
		}
	}
	return true
}
