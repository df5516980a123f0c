package policies

import (
	"encoding/json"
	"errors"
	"sync"

	"github.com/tidwall/gjson"
	"github.com/valyala/fastjson"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/fault"
)

// maxPooledBytes keeps out of the pool a parser that has grown large, since it would stay so.
const maxPooledBytes = 64 << 10

var parsers = sync.Pool{New: func() any { return new(fastjson.Parser) }}

// ParseReview reads an AdmissionReview without building Go values for it. It asks for no more than a request,
// since a test's review often has no uid and no kind. Objects may be nested up to 300 deep.
func ParseReview(body []byte) (*Request, error) {
	parser := parsers.Get().(*fastjson.Parser)
	root, err := parser.ParseBytes(body)
	// The parser forgives bad numbers and escapes. Its own validator takes a third longer than this one.
	if err != nil || !gjson.ValidBytes(body) {
		return nil, malformed(body)
	}
	r := &Request{text: body, review: root, Conversions: new(Conversions)}
	if len(body) <= maxPooledBytes {
		r.parser = parser
	}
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

// Release lets the next ParseReview reuse this request's memory. Neither the request nor one derived from it
// may be read afterwards, apart from their exported fields and the values that they have returned.
func (r *Request) Release() {
	if r.parser != nil {
		parsers.Put(r.parser)
	}
	r.parser, r.text, r.review = nil, nil, nil
}

func (r *Request) readRequest() error {
	request := r.review.Get("request")
	if request == nil || request.Type() != fastjson.TypeObject {
		return fault.Invalid.Errorf("the body is not an AdmissionReview: it has no request")
	}
	for _, name := range [...]string{"object", "oldObject"} {
		if v := request.Get(name); v != nil && v.Type() != fastjson.TypeObject && v.Type() != fastjson.TypeNull {
			return fault.Invalid.Errorf("the review's request.%s is a JSON %s, not an object", name, v.Type())
		}
	}
	r.APIVersion = text(r.review, "apiVersion")
	r.UID = text(request, "uid")
	r.DryRun = request.GetBool("dryRun")

	kind, resource := request.Get("kind"), request.Get("resource")
	r.Attributes = match.Attributes{
		Operation:   text(request, "operation"),
		Kind:        groupVersion(kind).WithKind(text(kind, "kind")),
		Resource:    groupVersion(resource).WithResource(text(resource, "resource")),
		Subresource: text(request, "subResource"),
		Namespace:   text(request, "namespace"),
		Name:        text(request, "name"),
		Username:    text(request.Get("userInfo"), "username"),
		Object:      metadata(request.Get("object")),
		OldObject:   metadata(request.Get("oldObject")),
	}
	for _, group := range request.GetArray("userInfo", "groups") {
		r.UserGroups = append(r.UserGroups, string(group.GetStringBytes()))
	}
	r.RequestedResource = r.Resource
	if requested := request.Get("requestResource"); text(requested, "resource") != "" {
		r.RequestedResource = groupVersion(requested).WithResource(text(requested, "resource"))
	}
	if r.Kind.Kind == "" {
		r.Kind = r.RouteKind(true)
	}
	if r.Namespace == "" {
		r.Namespace = text(request.Get("object", "metadata"), "namespace")
	}
	return nil
}

func groupVersion(owner *fastjson.Value) schema.GroupVersion {
	return schema.GroupVersion{Group: text(owner, "group"), Version: text(owner, "version")}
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
