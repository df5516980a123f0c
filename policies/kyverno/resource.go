package kyverno

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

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
	items     []policies.Item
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
		q.items = itemsOf(inventory, q.kind)
		return read(q, rest)
	}
}

func (q query) get(args []ref.Val) (any, error) {
	wanted := policies.Item{Namespace: q.namespace, Name: as[string](args[0])}
	i, found := slices.BinarySearchFunc(q.items, wanted, byName)
	if !found {
		missing := apierrors.NewNotFound(schema.GroupResource{Group: q.kind.Group, Resource: q.kind.Plural}, wanted.Name)
		return nil, fmt.Errorf("failed to get resource: %w", missing)
	}
	return decodeItem(q.items[i])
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
	objects := []any{}
	for _, item := range q.items {
		if q.namespace != "" && item.Namespace != q.namespace {
			continue
		}
		object, err := decodeItem(item)
		if err != nil {
			return nil, err
		}
		if selector.Empty() || selector.Matches(labels.Set((&unstructured.Unstructured{Object: object}).GetLabels())) {
			objects = append(objects, object)
		}
	}
	apiVersion := schema.GroupVersion{Group: q.kind.Group, Version: q.kind.Version}.String()
	return map[string]any{"apiVersion": apiVersion, "items": objects}, nil
}

type (
	kindKey   kinds.Kind
	objectKey struct{}
)

// itemsOf sorts a kind's objects once for each snapshot.
func itemsOf(inventory *policies.Inventory, kind kinds.Kind) []policies.Item {
	items, _ := policies.Convert(&inventory.Conversions, kindKey(kind), func() ([]policies.Item, error) {
		var items []policies.Item
		// Backwards, since of two items with one name the later counts.
		for _, item := range slices.Backward(inventory.Items()) {
			isKind := item.Kind.Kind == kind.Kind || kinds.Plural(item.Kind.Kind) == kind.Plural
			if isKind && item.Kind.Group == kind.Group && item.Kind.Version == kind.Version {
				items = append(items, item)
			}
		}
		slices.SortStableFunc(items, byName)
		return slices.CompactFunc(items, func(a, b policies.Item) bool { return byName(a, b) == 0 }), nil
	})
	return items
}

func byName(a, b policies.Item) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

func decodeItem(item policies.Item) (map[string]any, error) {
	return policies.Convert(item.Conversions, objectKey{}, func() (object map[string]any, err error) {
		err = utiljson.Unmarshal(item.JSON, &object)
		return object, err
	})
}
