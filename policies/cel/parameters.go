package cel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/policies"
)

// These are in the apiserver's words.
var (
	errNoParams          = errors.New("no params found for policy binding with `Deny` parameterNotFoundAction")
	errNoNamespace       = errors.New("cannot use namespaced paramRef in policy binding that matches cluster-scoped resources")
	errNeedlessNamespace = errors.New("paramRef.namespace must not be provided for a cluster-scoped `paramKind`")
)

// Parameters are a paramRef. They come from the policy sources if those hold any object that it selects,
// and otherwise from the cluster.
type Parameters struct {
	// Needs are for the policy's inventory, and Used for [policies.Set].
	Needs []policies.Need
	Used  []document.Document

	kind            schema.GroupVersionKind
	name, namespace string
	selector        labels.Selector
	required        bool
	// namespaced is nil if only the objects themselves can tell.
	namespaced *bool

	// fromSource is nil if they come from the cluster.
	fromSource *selectedParams
}

// selectedParams are objects that a paramRef selects.
type selectedParams struct {
	// byNamespace has under "" those that are cluster-scoped, and those that a source leaves without a namespace.
	byNamespace map[string][]Bindings
	namespaced  bool
}

// Parameters compiles a paramRef. The others are the objects of the policy sources.
func (c *Compiler) Parameters(
	field string, kind schema.GroupVersionKind, ref *admissionv1.ParamRef, others []document.Document,
) *Parameters {
	action := *cmp.Or(ref.ParameterNotFoundAction, new(admissionv1.DenyAction))
	p := &Parameters{
		kind: kind, name: ref.Name, namespace: ref.Namespace, selector: c.Selector(field+".selector", ref.Selector),
		required: action == admissionv1.DenyAction,
	}
	p.namespaced = p.isNamespaced(others)
	if (ref.Name == "") == (ref.Selector == nil) {
		c.Errorf(field, "it needs a name or a selector, and not both")
	}
	if !p.required && action != admissionv1.AllowAction {
		c.Errorf(field+".parameterNotFoundAction", "%q is not Allow or Deny", action)
	}

	var selected []*unstructured.Unstructured
	for _, doc := range others {
		u := doc.Object()
		inNamespace := p.namespace == "" || u.GetNamespace() == "" || u.GetNamespace() == p.namespace
		if u.GroupVersionKind() == kind && inNamespace && p.selects(u) {
			selected = append(selected, u)
			p.Used = append(p.Used, doc)
		}
	}
	if len(selected) > 0 {
		p.fromSource = p.newSelection(selected)
	} else {
		p.Needs = []policies.Need{{kind}}
	}
	return p
}

// isNamespaced knows the built-in kinds, and those that the sources define.
func (p *Parameters) isNamespaced(others []document.Document) *bool {
	kind := p.kind.GroupKind()
	if builtin, ok := kinds.Find(kind.Group, kind.Kind); ok {
		return &builtin.Namespaced
	}
	for _, doc := range others {
		if defined, _ := kinds.FromCRD(doc.Object().Object); defined.GroupKind() == kind {
			p.Used = append(p.Used, doc)
			return &defined.Namespaced
		}
	}
	return nil
}

func (p *Parameters) selects(u *unstructured.Unstructured) bool {
	return (p.name == "" || p.name == u.GetName()) && p.selector.Matches(labels.Set(u.GetLabels()))
}

// newSelection keeps the later of two objects with one name, and orders the rest by name.
func (p *Parameters) newSelection(objects []*unstructured.Unstructured) *selectedParams {
	byName := map[types.NamespacedName]map[string]any{}
	for _, u := range objects {
		name := types.NamespacedName{Namespace: u.GetNamespace(), Name: u.GetName()}
		if p.namespaced != nil && !*p.namespaced {
			name.Namespace = ""
		}
		byName[name] = u.Object
	}
	s := &selectedParams{byNamespace: map[string][]Bindings{}}
	for _, name := range slices.SortedFunc(maps.Keys(byName), func(a, b types.NamespacedName) int { return cmp.Compare(a.Name, b.Name) }) {
		s.byNamespace[name.Namespace] = append(s.byNamespace[name.Namespace], bindParams(byName[name]))
		s.namespaced = s.namespaced || name.Namespace != ""
	}
	return s
}

func bindParams(fields map[string]any) Bindings {
	return Bindings{admissioncel.ParamsVarName: Value(object.CopyWithoutNulls(fields))}
}

// Collect binds params to each of its values for a request. The bindings are shared, and must not be edited.
func (p *Parameters) Collect(ctx context.Context, request *policies.Request) ([]Bindings, error) {
	namespace := cmp.Or(p.namespace, request.EffectiveNamespace())
	s, err := p.selection(ctx, request, namespace)
	if err != nil {
		return nil, err
	}
	found := s.byNamespace[namespace]
	if len(found) == 0 {
		found = s.byNamespace[""]
	}

	namespaced := *cmp.Or(p.namespaced, &s.namespaced)
	switch {
	case p.namespace != "" && p.namespaced != nil && !namespaced:
		return nil, errNeedlessNamespace
	case len(found) > 0:
		return found, nil
	case namespace == "" && namespaced:
		return nil, errNoNamespace
	case p.required:
		return nil, errNoParams
	}
	return nil, nil
}

// selection gives the sources' objects, or else those of the cluster that are in the namespace or in none.
func (p *Parameters) selection(ctx context.Context, request *policies.Request, namespace string) (*selectedParams, error) {
	if p.fromSource != nil {
		return p.fromSource, nil
	}
	inventory, err := request.Inventory(ctx, p.Needs)
	if err != nil {
		return nil, fmt.Errorf("read the parameters, which are not in the policy sources: %w", err)
	}

	s := &selectedParams{byNamespace: map[string][]Bindings{}, namespaced: inventory.IsNamespaced(p.kind)}
	for _, namespace := range slices.Compact([]string{"", namespace}) {
		for _, group := range p.groupsIn(inventory, namespace) {
			selected, err := p.selectFrom(group)
			if err != nil {
				return nil, err
			}
			s.byNamespace[namespace] = append(s.byNamespace[namespace], selected...)
		}
	}
	return s, nil
}

// groupsIn takes every object of a cluster-scoped kind to be in no namespace.
// A check gives it one if its definition is only in the policy sources.
func (p *Parameters) groupsIn(inventory *policies.Inventory, namespace string) []*policies.ItemGroup {
	switch {
	case p.namespaced == nil || *p.namespaced:
		return []*policies.ItemGroup{inventory.Group(p.kind, namespace)}
	case namespace == "":
		return inventory.Groups(p.kind)
	}
	return nil
}

type (
	selectorKey string
	paramsKey   struct{}
)

// selectFrom matches a selector against a group once, however many requests see that group.
func (p *Parameters) selectFrom(group *policies.ItemGroup) ([]Bindings, error) {
	switch {
	case group == nil:
		return nil, nil
	case p.name != "":
		if item := group.Item(p.name); item != nil {
			return paramsOf(item)
		}
		return nil, nil
	}
	return policies.Convert(&group.Conversions, selectorKey(p.selector.String()), func() ([]Bindings, error) {
		return paramsOf(slices.Collect(group.Matching(p.selector))...)
	})
}

func paramsOf(items ...*policies.Item) ([]Bindings, error) {
	values := make([]Bindings, len(items))
	for i, item := range items {
		var err error
		values[i], err = policies.Convert(&item.Conversions, paramsKey{}, func() (Bindings, error) {
			fields, err := item.Decode()
			return bindParams(fields), err
		})
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}
