package policies

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/valyala/fastjson"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/kube/object"
)

// A Request is an AdmissionReview, as every program and hook sees it. It is parsed once, and each other
// form of it is made when it is first asked for. It is for one goroutine at a time.
type Request struct {
	match.Attributes
	APIVersion string
	UID        string
	// RequestedResource is what the client wrote to. The apiserver converts that to Resource if a webhook asks for another version.
	RequestedResource schema.GroupVersionResource
	// DryRun is also set in shadow mode, and for everything that is not admission.
	DryRun bool

	Point Point
	// Now is the time for every policy that judges this request.
	Now time.Time
	// Generated is set for an object that was made from a workload's template.
	Generated bool
	// Written is the object as its file has it, with no defaults and no mutation. It is set only in a check of files.
	Written map[string]any
	// Combined holds all the objects of a check, in the one request for the policies of [CombinedInput].
	Combined []FileObject
	// Others are the objects of a check and of its inventory, which must not be edited. It is nil at admission.
	Others []map[string]any
	// Conversions hold the request in the engines' own forms.
	Conversions *Conversions

	cluster *clusterReads
	parser  *fastjson.Parser
	review  *fastjson.Value
	// text is what review was parsed from, and nil in a derived request.
	text []byte
	// edited is the object after mutation, or nil. It is encoded into the review only if [Request.JSON] is called.
	edited map[string]any
	// unmutated describes the object before any mutation, once there has been one.
	unmutated *match.Object
}

// A FileObject is an object as a file has it.
type FileObject struct {
	Path     string
	Contents map[string]any
}

type (
	memberKey    string
	editedKey    struct{}
	unchangedKey struct{}
)

// JSON gives the whole review, which must not be edited.
func (r *Request) JSON() (*fastjson.Value, error) {
	if r.edited == nil {
		return r.review, nil
	}
	return Convert(r.Conversions, editedKey{}, func() (*fastjson.Value, error) {
		edited, err := EncodeJSON(r.edited)
		return withObject(r.review, edited), err
	})
}

// Text is [Request.JSON] as text. It may be the very bytes that were parsed, so a caller that keeps it makes a copy.
func (r *Request) Text() ([]byte, error) {
	if r.text != nil {
		return r.text, nil
	}
	review, err := r.JSON()
	if err != nil {
		return nil, err
	}
	return review.MarshalTo(nil), nil
}

// Member gives one object of the request, such as "object" or "userInfo", or nil if it is null or absent.
// It is shared, and must not be edited. Numbers are [json.Number].
func (r *Request) Member(name string) map[string]any {
	if name == "object" && r.edited != nil {
		return r.edited
	}
	member, _ := Convert(r.Conversions, memberKey(name), func() (map[string]any, error) {
		member, _ := DecodeJSON(r.review.Get("request", name)).(map[string]any)
		return member, nil
	})
	return member
}

// Undecoded is Member as it was parsed. It is nil if there is none, or if only Member has it, as after a mutation.
func (r *Request) Undecoded(name string) *fastjson.Value {
	if name == "object" && r.edited != nil {
		return nil
	}
	return r.review.Get("request", name)
}

// Copy is Member, for a caller that edits what it gets.
func (r *Request) Copy(name string) map[string]any {
	if member := r.Member(name); member != nil {
		return object.Copy(member)
	}
	return nil
}

// UserInfo says who is asking.
func (r *Request) UserInfo() (user authenticationv1.UserInfo) {
	if data, err := json.Marshal(r.Member("userInfo")); err == nil {
		_ = json.Unmarshal(data, &user) // a malformed member stays empty
	}
	return user
}

// CanPatch is false for a DELETE, where the apiserver takes a patch as an error whatever the failure policy.
func (r *Request) CanPatch() bool { return r.Operation != match.Delete && r.Object != nil }

// WithObject derives the request for an edited object. It keeps a copy, since a mutator may have put
// values into the object that other requests share.
func (r *Request) WithObject(edited map[string]any) (*Request, error) {
	copied, err := copyAsJSON(edited, fastjson.MaxDepth)
	if err != nil {
		return nil, fmt.Errorf("the edited object is not JSON: %w", err)
	}
	edited, _ = copied.(map[string]any)
	u := unstructured.Unstructured{Object: edited}
	derived := r.derive()
	derived.edited = edited
	derived.unmutated = cmp.Or(r.unmutated, r.Object)
	derived.Object = &match.Object{
		Kind:         u.GroupVersionKind(),
		Name:         u.GetName(),
		GenerateName: u.GetGenerateName(),
		Labels:       stringMap(object.Map(edited, "metadata", "labels")),
		Annotations:  stringMap(object.Map(edited, "metadata", "annotations")),
		Deleting:     object.String(edited, "metadata", "deletionTimestamp") != "",
	}
	return derived, nil
}

// UnmutatedAttributes are the attributes that the request had before any mutator ran.
func (r *Request) UnmutatedAttributes() match.Attributes {
	attributes := r.Attributes
	attributes.Object = cmp.Or(r.unmutated, r.Object)
	return attributes
}

// Detach derives a request that another goroutine may go on reading after this one is released.
// It has the object, the old object and the user, and no JSON.
func (r *Request) Detach() *Request {
	detached := r.derive()
	detached.review = nil
	for _, name := range [...]string{"object", "oldObject", "userInfo"} {
		member := r.Member(name)
		_, _ = Convert(detached.Conversions, memberKey(name), func() (map[string]any, error) { return member, nil })
	}
	return detached
}

// unchanged derives the request of an update that leaves the old object as it is.
func (r *Request) unchanged() *Request {
	derived, _ := Convert(r.Conversions, unchangedKey{}, func() (*Request, error) {
		derived := r.derive()
		derived.review = withObject(r.review, r.review.Get("request", "oldObject"))
		derived.Object = r.OldObject
		return derived, nil
	})
	return derived
}

func (r *Request) derive() *Request {
	derived := *r
	derived.parser, derived.text, derived.edited = nil, nil, nil
	derived.Conversions = new(Conversions)
	return &derived
}

func withObject(review, object *fastjson.Value) *fastjson.Value {
	return WithMember(review, "request", WithMember(review.Get("request"), "object", object))
}

func stringMap(values map[string]any) map[string]string {
	texts := make(map[string]string, len(values))
	for key, value := range values {
		texts[key], _ = value.(string)
	}
	return texts
}
