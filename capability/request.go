package capability

import (
	"context"
	"fmt"
	"reflect"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/policies"
)

// A Review says who asks to do what.
type Review struct {
	Operation   admissionv1.Operation
	Kind        schema.GroupVersionKind
	Subresource string
	Namespace   string
	// Name is empty while an object has only a generateName.
	Name string
	User authenticationv1.UserInfo
	// DryRun means that nothing will be stored. The store and the client already
	// honour it; any other side effect is yours to skip.
	DryRun bool
}

// A Request is what Mutate and Validate callbacks see. Their context ends when
// the apiserver stops waiting. An allowed request can still fail later.
type Request[T metav1.Object] struct {
	Env
	Review
	// Object is the object as earlier mutators left it, or the one being
	// deleted. It is never nil. In a *corev1.Secret, Data holds plain bytes.
	Object T
	// OldObject is the stored object, and nil on creation.
	OldObject T

	warnings []policies.Finding
}

// Warn shows the user a message, whatever the verdict.
func (r *Request[T]) Warn(format string, args ...any) {
	r.warnings = append(r.warnings, policies.Finding{Message: fmt.Sprintf(format, args...), Action: policies.Warn})
}

// A Denial is the error that refuses a request. Join several with
// [errors.Join]. Any other error is a failure, and follows the [ErrorMode].
type Denial struct { //nolint:errname // a verdict, not a failure
	Message string
	// Field is where the fault is, such as spec.rules[0].host.
	Field string
	// Code is the HTTP status that the user gets. The default is 400.
	Code int
}

func (d *Denial) Error() string { return d.Message }

// Deny makes a [Denial] with only a message.
func Deny(format string, args ...any) error {
	return &Denial{Message: fmt.Sprintf(format, args...)}
}

// Hooks run around every admission request of a module, once for mutation and
// once for validation. Either may be nil.
type Hooks struct {
	// Before runs ahead of every policy and capability. An error refuses the request.
	Before func(context.Context, Review) error
	// After sees the verdict, and cannot change it.
	After func(context.Context, Review, Verdict)
}

// A Verdict is the answer to a [Review].
type Verdict struct {
	Allowed, Mutated bool
	// Each of these reads "[policy or capability] message".
	Denials, Warnings []string
}

func admitter[T metav1.Object](callback func(context.Context, *Request[T]) error, mutates bool) policies.ProgramFunc {
	if callback == nil {
		return nil
	}
	return func(ctx context.Context, request *policies.Request) (policies.Result, error) {
		req, err := newRequest[T](envOf(ctx), request)
		if err != nil {
			return policies.Result{}, err
		}
		original := request.Member("object")
		if !mutates || original == nil {
			err = callback(ctx, req)
			return policies.Result{Findings: req.warnings}, err
		}
		before, err := encode(req.Object)
		if err != nil {
			return policies.Result{}, err
		}
		if err := callback(ctx, req); err != nil {
			return policies.Result{Findings: req.warnings}, err
		}
		edited, err := applyEdits(request.Copy("object"), before, req.Object)
		if reflect.DeepEqual(edited, original) {
			edited = nil
		}
		return policies.Result{Object: edited, Findings: req.warnings}, err
	}
}

func newRequest[T metav1.Object](env Env, request *policies.Request) (req *Request[T], err error) {
	req = &Request[T]{Env: env, Review: Review{
		Operation:   admissionv1.Operation(request.Operation),
		Kind:        request.Kind,
		Subresource: request.Subresource,
		Namespace:   request.Namespace,
		Name:        request.Name,
		User:        request.UserInfo(),
		DryRun:      request.DryRun,
	}}
	if old := request.Copy("oldObject"); old != nil {
		if req.OldObject, err = decode[T](old); err != nil {
			return nil, err
		}
	}
	switch {
	case request.Object != nil:
		req.Object, err = decode[T](request.Copy("object"))
	case request.OldObject != nil:
		req.Object = req.OldObject
	default:
		req.Object = empty[T]()
		req.Object.SetNamespace(request.Namespace)
		req.Object.SetName(request.Name)
	}
	return req, err
}
