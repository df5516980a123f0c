package kubeclient

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// kinded is met by every type that embeds TypeMeta, and by Unstructured.
type kinded interface {
	GetObjectKind() schema.ObjectKind
}

func (c Collection[T]) metadataOnly() bool {
	_, partial := metav1.Object(*new(T)).(*metav1.PartialObjectMetadata)
	return partial
}

// accept asks for the given metadata-only form when T has no room for more.
func (c Collection[T]) accept(partialKind string) string {
	if c.metadataOnly() {
		return "application/json;as=" + partialKind + ";g=meta.k8s.io;v=v1,application/json"
	}
	return "application/json"
}

func (c Collection[T]) acceptList() string {
	if c.readsProtobuf() {
		return acceptProtobuf
	}
	return c.accept("PartialObjectMetadataList")
}

func (c Collection[T]) decode(data []byte) (T, error) {
	var object T
	var err error
	if len(data) == 0 || data[0] == 'n' { // null would leave the pointer nil
		return object, fmt.Errorf("decode %s: the answer holds no object", c.resource.Kind)
	}
	if _, raw := metav1.Object(object).(*unstructured.Unstructured); raw {
		// Unstructured's own decoder refuses an object without a kind.
		fields := &unstructured.Unstructured{}
		err = utiljson.Unmarshal(data, &fields.Object)
		object, _ = metav1.Object(fields).(T)
	} else {
		err = utiljson.Unmarshal(data, &object)
	}
	if err != nil {
		return *new(T), fmt.Errorf("decode %s: %w", c.resource.Kind, err)
	}
	c.setKind(object)
	return object, nil
}

// setKind fills in apiVersion and kind, which the items of a list lack.
func (c Collection[T]) setKind(object T) {
	typed, ok := metav1.Object(object).(kinded)
	if ok && (typed.GetObjectKind().GroupVersionKind().Kind == "" || c.metadataOnly()) {
		typed.GetObjectKind().SetGroupVersionKind(c.resource.GroupVersionKind())
	}
}

// Callers delete on the strength of an empty list, so a 200 from something else, such as a proxy, must not pass for one.
var errNotAList = errors.New("the answer is not a Kubernetes list")

// A wireList is a list as the apiserver sends it.
type wireList[T any] struct {
	Kind     string          `json:"kind"`
	Metadata metav1.ListMeta `json:"metadata"`
	Items    []T             `json:"items"`
}

func (c Collection[T]) decodeList(body []byte) (list wireList[T], err error) {
	_, raw := metav1.Object(*new(T)).(*unstructured.Unstructured)
	switch {
	case isProtobuf(body):
		list, err = c.decodeProtobufList(body)
	case raw:
		list, err = decodeUnstructuredList[T](body)
	default:
		list, err = decodeJSONList[T](body)
	}
	if err != nil {
		return list, err
	}
	if list.Items == nil { // a caller may pass them on as JSON, where nil would be null
		list.Items = []T{}
	}
	for _, item := range list.Items {
		if reflect.ValueOf(&item).Elem().IsZero() { // null leaves the pointer nil
			return list, errNotAList
		}
		c.setKind(item)
	}
	return list, nil
}

func decodeJSONList[T any](body []byte) (list wireList[T], err error) {
	err = utiljson.Unmarshal(body, &list)
	// An item that cannot be read may stop the decoder before the kind, which a custom resource's list has after its items.
	if list.Kind == "" && (err == nil || len(list.Items) == 0) {
		return list, errNotAList
	}
	return list, err
}

// decodeUnstructuredList goes by way of maps, since Unstructured's own decoder refuses an object without a kind.
func decodeUnstructuredList[T any](body []byte) (wireList[T], error) {
	plain, err := decodeJSONList[map[string]any](body)
	list := wireList[T]{Kind: plain.Kind, Metadata: plain.Metadata, Items: make([]T, len(plain.Items))}
	for index, fields := range plain.Items {
		if fields != nil {
			list.Items[index], _ = any(&unstructured.Unstructured{Object: fields}).(T)
		}
	}
	return list, err
}

// encode adds apiVersion and kind where they are missing, and for an apply
// leaves managedFields out. It never changes the caller's object.
func (c Collection[T]) encode(object T, forApply bool) ([]byte, error) {
	typed, ok := metav1.Object(object).(kinded)
	// A subresource can take another kind, which the apiserver then infers.
	addKind := (!ok || typed.GetObjectKind().GroupVersionKind().Kind == "") && (c.subresource == "" || c.subresource == "status")
	dropManaged := forApply && len(object.GetManagedFields()) > 0

	var fields map[string]any
	if raw, ok := metav1.Object(object).(*unstructured.Unstructured); ok {
		fields = maps.Clone(raw.Object)
	} else if body, err := json.Marshal(object); err != nil || !addKind && !dropManaged {
		return body, err
	} else if err := utiljson.Unmarshal(body, &fields); err != nil {
		return nil, err
	}
	edited := unstructured.Unstructured{Object: fields}
	if addKind {
		edited.SetGroupVersionKind(c.resource.GroupVersionKind())
	}
	if metadata, ok := fields["metadata"].(map[string]any); ok && dropManaged {
		metadata = maps.Clone(metadata)
		delete(metadata, "managedFields")
		fields["metadata"] = metadata
	}
	return json.Marshal(edited.Object)
}
