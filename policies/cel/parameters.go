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
	kjson "sigs.k8s.io/json"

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

// selectedParams are the objects that a paramRef selects, in any namespace.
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
		bindings := Bindings{admissioncel.ParamsVarName: Value(object.CopyWithoutNulls(byName[name]))}
		s.byNamespace[name.Namespace] = append(s.byNamespace[name.Namespace], bindings)
		s.namespaced = s.namespaced || name.Namespace != ""
	}
	return s
}

// Collect binds params to each of its values for a request. The bindings are shared, and must not be edited.
func (p *Parameters) Collect(ctx context.Context, request *policies.Request) ([]Bindings, error) {
	s, err := p.selection(ctx, request)
	if err != nil {
		return nil, err
	}
	namespace := cmp.Or(p.namespace, request.EffectiveNamespace())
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

type selectionKey struct {
	kind           schema.GroupVersionKind
	name, selector string
}

// selection looks through a snapshot of the cluster once, however many requests see that snapshot.
func (p *Parameters) selection(ctx context.Context, request *policies.Request) (*selectedParams, error) {
	if p.fromSource != nil {
		return p.fromSource, nil
	}
	inventory, err := request.Inventory(ctx, p.Needs)
	if err != nil {
		return nil, fmt.Errorf("read the parameters, which are not in the policy sources: %w", err)
	}
	return policies.Convert(&inventory.Conversions, selectionKey{p.kind, p.name, p.selector.String()}, func() (*selectedParams, error) {
		var selected []*unstructured.Unstructured
		for _, item := range inventory.Items() {
			if item.Kind != p.kind || p.name != "" && p.name != item.Name {
				continue
			}
			u, err := policies.Convert(item.Conversions, decodedKey{}, func() (*unstructured.Unstructured, error) {
				u := new(unstructured.Unstructured)
				return u, kjson.UnmarshalCaseSensitivePreserveInts(item.JSON, &u.Object)
			})
			if err != nil {
				return nil, err
			}
			if p.selects(u) {
				selected = append(selected, u)
			}
		}
		return p.newSelection(selected), nil
	})
}

type decodedKey struct{}
