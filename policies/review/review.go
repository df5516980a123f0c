// Package review parses an AdmissionReview once, without building Go values for it.
//
// It is not part of the Go API that Postern promises to keep.
package review

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/valyala/fastjson"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/fault"
)

var parsers = sync.Pool{New: func() any { return new(fastjson.Parser) }}

// A Review is a parsed AdmissionReview. It is for one goroutine at a time.
type Review struct {
	match.Request
	APIVersion string
	UID        string
	DryRun     bool
	Username   string

	root   *fastjson.Value
	parser *fastjson.Parser
}

// Parse reads an AdmissionReview. It asks for no more than a request, since a test's review often
// has no uid and no kind. Objects may be nested up to 300 deep.
func Parse(body []byte) (*Review, error) {
	parser := parsers.Get().(*fastjson.Parser)
	root, err := parser.ParseBytes(body)
	if err == nil {
		// The parser forgives bad numbers and escapes.
		err = fastjson.ValidateBytes(body)
	}
	if err != nil {
		return nil, malformed(body)
	}
	r := &Review{root: root, parser: parser}
	if err := r.readRequest(); err != nil {
		return nil, err
	}
	return r, nil
}

// malformed words the error anew, because the parser's own quotes the body, which may hold a Secret.
func malformed(body []byte) error {
	var nothing struct{}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(body, &nothing)); ok {
		return fault.Invalid.Errorf("the review is not valid JSON, at byte %d", syntax.Offset)
	}
	return fault.Invalid.Errorf("the review is nested more than %d deep", fastjson.MaxDepth)
}

// Release lets the next Parse reuse this review's memory. Neither the review nor one derived from it
// may be read afterwards, apart from their exported fields and the values that they have returned.
func (r *Review) Release() {
	if r.parser != nil {
		parsers.Put(r.parser)
	}
	r.parser, r.root = nil, nil
}

func (r *Review) readRequest() error {
	request := r.root.Get("request")
	if request == nil || request.Type() != fastjson.TypeObject {
		return fault.Invalid.Errorf("the body is not an AdmissionReview: it has no request")
	}
	for _, name := range [...]string{"object", "oldObject"} {
		if v := request.Get(name); v != nil && v.Type() != fastjson.TypeObject && v.Type() != fastjson.TypeNull {
			return fault.Invalid.Errorf("the review's request.%s is a JSON %s, not an object", name, v.Type())
		}
	}
	r.APIVersion = text(r.root, "apiVersion")
	r.UID = text(request, "uid")
	r.DryRun = request.GetBool("dryRun")
	r.Username = text(request.Get("userInfo"), "username")

	kind, resource := request.Get("kind"), request.Get("resource")
	r.Request = match.Request{
		Operation:   text(request, "operation"),
		Kind:        schema.GroupVersionKind{Group: text(kind, "group"), Version: text(kind, "version"), Kind: text(kind, "kind")},
		Resource:    schema.GroupVersionResource{Group: text(resource, "group"), Version: text(resource, "version"), Resource: text(resource, "resource")},
		Subresource: text(request, "subResource"),
		Namespace:   text(request, "namespace"),
		Name:        text(request, "name"),
		Object:      metadata(request.Get("object")),
		OldObject:   metadata(request.Get("oldObject")),
	}
	if r.Kind.Kind == "" {
		r.Kind = r.RouteKind(true)
	}
	if r.Namespace == "" {
		r.Namespace = text(request.Get("object", "metadata"), "namespace")
	}
	return nil
}

func metadata(object *fastjson.Value) *match.Object {
	if object == nil || object.Type() != fastjson.TypeObject {
		return nil
	}
	meta := object.Get("metadata")
	return &match.Object{
		Kind:         schema.FromAPIVersionAndKind(text(object, "apiVersion"), text(object, "kind")),
		Name:         text(meta, "name"),
		GenerateName: text(meta, "generateName"),
		Labels:       texts(meta.GetObject("labels")),
		Annotations:  texts(meta.GetObject("annotations")),
		Deleting:     len(meta.GetStringBytes("deletionTimestamp")) > 0,
	}
}

func text(owner *fastjson.Value, key string) string { return string(owner.GetStringBytes(key)) }

func texts(object *fastjson.Object) map[string]string {
	if object == nil {
		return nil
	}
	values := make(map[string]string, object.Len())
	object.Visit(func(key []byte, value *fastjson.Value) { values[string(key)] = string(value.GetStringBytes()) })
	return values
}

// JSON is the parsed review itself, which must not be edited.
func (r *Review) JSON() *fastjson.Value { return r.root }

// Member returns a fresh copy of one object of the request, such as "object" or "userInfo", or nil
// if it is null or absent. Numbers are [json.Number].
func (r *Review) Member(name string) map[string]any {
	member, _ := Decode(r.root.Get("request", name)).(map[string]any)
	return member
}

// WithObject derives the review of an edited object.
func (r *Review) WithObject(object map[string]any) (*Review, error) {
	value, err := Encode(object)
	if err != nil {
		return nil, fmt.Errorf("the edited object is not JSON: %w", err)
	}
	return r.with(value), nil
}

// Unchanged derives the review of an update that leaves the old object as it is.
func (r *Review) Unchanged() *Review { return r.with(r.root.Get("request", "oldObject")) }

func (r *Review) with(object *fastjson.Value) *Review {
	derived := *r
	derived.parser = nil
	derived.root = Replace(r.root, "request", Replace(r.root.Get("request"), "object", object))
	derived.Object = metadata(object)
	return &derived
}
