// Package mutate is the mutating admission webhook. New is all of it; the work is in internal/admission.
//
// It is not part of the Go API that Postern promises to keep.
package mutate

import (
	"context"
	"net/http"
	"reflect"

	admissionv1 "k8s.io/api/admission/v1"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/policies"
)

// New makes the function.
func New(evaluator *admission.Evaluator) functions.Function {
	review := reflect.TypeFor[admissionv1.AdmissionReview]()
	return functions.Function{Name: "mutate", Routes: []functions.Route{{
		Method: http.MethodPost, Path: "/v1/mutate", Auth: functions.Webhook, MaxBody: admission.MaxReviewBytes, Memory: admission.MemoryFor,
		Handle: func(ctx context.Context, request functions.Request) (functions.Response, error) {
			body, err := evaluator.Answer(ctx, policies.Mutate, request.Body)
			return functions.Response{Body: body}, err
		},
		Doc: functions.Doc{Summary: "Answer an AdmissionReview with the mutators' patch", Request: review, Response: review},
	}}}
}
