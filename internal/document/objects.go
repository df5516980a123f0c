package document

import (
	"cmp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Objects reads the Kubernetes objects of a file, with lists replaced by their
// items. Each has an apiVersion and a kind; whether it needs a name is for the
// caller to say. Of a key that appears twice, the last counts.
func Objects(file string, data []byte) ([]Document, error) {
	return Parser{}.Objects(file, data)
}

// Objects is the package's Objects, with the parser's options.
func (p Parser) Objects(file string, data []byte) ([]Document, error) {
	objects := []Document{}
	err := p.EachObject(file, data, func(object Document) { objects = append(objects, object) })
	if err != nil {
		return nil, err
	}
	return objects, nil
}

// EachObject is Objects, with only one document of the file in memory. An error may come after some objects.
func (p Parser) EachObject(file string, data []byte, each func(Document)) error {
	p.manifests = true
	var count int
	var tooMany, notAnObject error
	err := parse(&converter{Parser: p, file: file, asKubectl: true}, data, func(doc Document) {
		for _, object := range Flatten([]Document{doc}) {
			count++
			if count == MaxDocuments+1 {
				tooMany = tooManyDocuments(file, object.Line)
			}
			notAnObject = cmp.Or(notAnObject, object.CheckObject())
			if tooMany == nil && notAnObject == nil {
				each(object)
			}
		}
	})
	return cmp.Or(err, tooMany, notAnObject)
}

// Flatten replaces each List kind, and each bare list, by its items.
func Flatten(docs []Document) []Document {
	flat := make([]Document, 0, len(docs))
	for _, doc := range docs {
		if items, isList := doc.items(); isList {
			flat = append(flat, Flatten(items)...)
		} else {
			flat = append(flat, doc)
		}
	}
	return flat
}

func (d Document) items() ([]Document, bool) {
	list := d
	fields, isMap := d.Value.(map[string]any)
	kind, _ := fields["kind"].(string)
	if isMap {
		if !strings.HasSuffix(kind, "List") {
			return nil, false
		}
		list = d.child("items", fields["items"])
	}
	values, isList := list.Value.([]any)
	if !isList {
		return nil, kind == "List" && list.Value == nil
	}
	items := make([]Document, len(values))
	for i, value := range values {
		// The apiserver leaves the type off the items of a typed list.
		item, isObject := value.(map[string]any)
		if isObject && isMap && kind != "List" && item["kind"] == nil && item["apiVersion"] == nil {
			item["apiVersion"], item["kind"] = fields["apiVersion"], strings.TrimSuffix(kind, "List")
		}
		items[i] = list.child(strconv.Itoa(i), value)
	}
	return items, true
}

func (d Document) child(segment string, value any) Document {
	child := Document{File: d.File, Line: d.Line, Value: value, text: d.text}
	if line, node := step(d.node, segment, 0); node != nil {
		child.Line, child.node = line, node
	}
	return child
}

// CheckObject reports why the document is not a Kubernetes object.
func (d Document) CheckObject() error {
	fields, isMap := d.Value.(map[string]any)
	if !isMap {
		return d.Errorf("not a Kubernetes object: expected a map with apiVersion and kind")
	}
	for _, key := range []string{"apiVersion", "kind"} {
		if text, _ := fields[key].(string); text == "" {
			return d.Errorf("the object has no %s", key)
		}
	}
	if _, isMap := fields["metadata"].(map[string]any); !isMap && fields["metadata"] != nil {
		return invalid(d.File, d.LineOf("metadata"), "metadata must be a map")
	}
	return nil
}

// Object views the document as an object, without copying it. The object is
// empty if the document is not a map.
func (d Document) Object() *unstructured.Unstructured {
	fields, _ := d.Value.(map[string]any)
	return &unstructured.Unstructured{Object: fields}
}
