package kubeclient

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/runtime"
)

// Lists of Kubernetes' own types are read as protobuf, which costs both the apiserver and Postern a fraction of what JSON does.
// A server that cannot give it answers in JSON.
const acceptProtobuf = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON

// protobufPrefix opens every answer in protobuf. No JSON starts with it.
const protobufPrefix = "k8s\x00"

// Every list type of k8s.io/api gives its fields these numbers.
const (
	listMetadataField protowire.Number = 1
	listItemsField    protowire.Number = 2
)

type protobufMessage interface {
	Unmarshal([]byte) error
}

// readsProtobuf reports whether T is the very type that k8s.io/api has for the resource. Having an Unmarshal method is not
// enough: a struct that embeds ObjectMeta gets that one's, and protobuf has no field names by which a mismatch would show.
func (c Collection[T]) readsProtobuf() bool {
	pointer := reflect.TypeFor[T]()
	if pointer.Kind() != reflect.Pointer {
		return false
	}
	group, _, _ := strings.Cut(cmp.Or(c.resource.Group, "core"), ".")
	isBuiltin := !strings.Contains(c.resource.Group, ".") || strings.HasSuffix(c.resource.Group, ".k8s.io")
	return isBuiltin && pointer.Elem().Name() == c.resource.Kind && pointer.Elem().PkgPath() == "k8s.io/api/"+group+"/"+c.resource.Version
}

func isProtobuf(body []byte) bool { return bytes.HasPrefix(body, []byte(protobufPrefix)) }

// openProtobuf gives the kind of an answer in protobuf, and the message inside it.
func openProtobuf(body []byte) (kind string, message []byte, err error) {
	var envelope runtime.Unknown
	err = envelope.Unmarshal(body[len(protobufPrefix):])
	return envelope.Kind, envelope.Raw, err
}

func (c Collection[T]) decodeProtobufList(body []byte) (list wireList[T], err error) {
	kind, fields, err := openProtobuf(body)
	// Even an empty list has metadata, so one with no fields has been cut short.
	if err != nil || len(fields) == 0 || kind != c.resource.Kind+"List" || !c.readsProtobuf() {
		return list, errNotAList
	}
	list.Kind = kind

	for len(fields) > 0 {
		number, wireType, length := protowire.ConsumeField(fields)
		if length < 0 || wireType != protowire.BytesType {
			return list, errNotAList
		}
		value, _ := protowire.ConsumeBytes(fields[protowire.SizeTag(number):length])
		fields = fields[length:]

		switch number {
		case listMetadataField:
			err = list.Metadata.Unmarshal(value)
		case listItemsField:
			var item T
			item, err = decodeProtobuf[T](value)
			list.Items = append(list.Items, item)
		}
		if err != nil {
			return list, fmt.Errorf("decode %s: %w", c.resource.Kind, err)
		}
	}
	return list, nil
}

func decodeProtobuf[T any](message []byte) (T, error) {
	object, _ := reflect.TypeAssert[T](reflect.New(reflect.TypeFor[T]().Elem()))
	decoder, ok := any(object).(protobufMessage)
	if !ok {
		return object, errors.New("the type cannot be read from protobuf")
	}
	return object, decoder.Unmarshal(message)
}
