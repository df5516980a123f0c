package kyverno

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/policies"
)

var (
	resourceType     = types.NewOpaqueType("kyverno.resourceReader")
	resourceNameType = types.NewOpaqueType("kyverno.gvr")
)

// A resourceName is a kind as expressions name it: by its plural or, as ToGVR was given it, by the kind.
type resourceName struct{ apiVersion, name string }

// A reader is what the variables resource and image stand for, during one request.
type reader struct {
	ctx     context.Context
	program *Program
	request *policies.Request
}

// resourceLibrary declares Get and List. Each names a resource, by two texts or by what ToGVR gave,
// and then a namespace unless the policy has its own.
func resourceLibrary(namespaced bool) []celgo.EnvOption {
	text, object := celgo.StringType, celgo.MapType(celgo.StringType, celgo.DynType)
	options := []celgo.EnvOption{
		celgo.Variable(resourceVariable, resourceType),
		method("ToGVR", []*celgo.Type{resourceType, text, text}, resourceNameType, func(args []ref.Val) (any, error) {
			return opaque[resourceName]{resourceNameType, resourceName{as[string](args[1]), as[string](args[2])}}, nil
		}),
	}
	for _, where := range [][]*celgo.Type{{resourceType, text, text}, {resourceType, resourceNameType}} {
		if !namespaced {
			where = append(where, text)
		}
		options = append(options,
			method("Get", slices.Concat(where, []*celgo.Type{text}), object, reading(namespaced, query.get)),
			method("List", where, object, reading(namespaced, query.list)),
			method("List", slices.Concat(where, []*celgo.Type{celgo.MapType(text, text)}), object, reading(namespaced, query.list)),
		)
	}
	return options
}

// A query is the objects of one kind in a namespace, or in all if that is "".
type query struct {
	kind      kinds.Kind
	namespace string
	inventory *policies.Inventory
}

// reading takes the arguments that Get and List share, and hands on the rest.
func reading(namespaced bool, read func(query, []ref.Val) (any, error)) body {
	return func(args []ref.Val) (any, error) {
		r := as[*reader](args[0])
		name, rest := as[resourceName](args[1]), args[2:]
		if args[1].Type() == types.StringType {
			name, rest = resourceName{as[string](args[1]), as[string](args[2])}, args[3:]
		}
		q := query{kind: r.program.kinds[name], namespace: r.program.namespace}
		if !namespaced {
			q.namespace, rest = as[string](rest[0]), rest[1:]
		}

		inventory, err := r.request.Inventory(r.ctx, r.program.policy.Inventory)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", name.name, err)
		}
		q.inventory = inventory
		return read(q, rest)
	}
}

// stored is the kind as the inventory spells it. Of a custom resource, a policy may give only the plural.
func (q query) stored() schema.GroupVersionKind {
	for _, kind := range q.inventory.Kinds() {
		isKind := kind.Kind == q.kind.Kind || kinds.Plural(kind.Kind) == q.kind.Plural
		if isKind && kind.Group == q.kind.Group && kind.Version == q.kind.Version {
			return kind
		}
	}
	return schema.GroupVersionKind{}
}

func (q query) get(args []ref.Val) (any, error) {
	name := as[string](args[0])
	item := q.inventory.Group(q.stored(), q.namespace).Item(name)
	if item == nil {
		missing := apierrors.NewNotFound(schema.GroupResource{Group: q.kind.Group, Resource: q.kind.Plural}, name)
		return nil, fmt.Errorf("failed to get resource: %w", missing)
	}
	return item.Object()
}

func (q query) list(args []ref.Val) (any, error) {
	selector := labels.Everything()
	if len(args) > 0 {
		wanted, err := args[0].ConvertToNative(reflect.TypeFor[map[string]string]())
		if err != nil {
			return nil, err
		}
		selector = labels.SelectorFromSet(wanted.(map[string]string))
	}

	groups := q.inventory.Groups(q.stored())
	if q.namespace != "" {
		groups = []*policies.ItemGroup{q.inventory.Group(q.stored(), q.namespace)}
	}
	items := []*policies.Item{}
	for _, group := range groups {
		items = slices.AppendSeq(items, group.Matching(selector))
	}
	apiVersion := schema.GroupVersion{Group: q.kind.Group, Version: q.kind.Version}.String()
	return map[string]any{"apiVersion": apiVersion, "items": types.NewDynamicList(itemAdapter{}, items)}, nil
}

// An itemAdapter decodes a list's item when an expression reaches it, so that a long list is never all in memory.
type itemAdapter struct{}

func (itemAdapter) NativeToValue(value any) ref.Val {
	if item, ok := value.(*policies.Item); ok {
		object, err := item.Object()
		if err != nil {
			return types.WrapErr(err)
		}
		value = object
	}
	return types.DefaultTypeAdapter.NativeToValue(value)
}
