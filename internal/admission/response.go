package admission

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"
	"unicode"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
)

// MaxReviewBytes fits an UPDATE: two objects at the apiserver's cap of 3 MiB, and the rest of the request.
const MaxReviewBytes = 7 << 20

// Answer judges a webhook call, and returns the AdmissionReview to send back.
func (e *Evaluator) Answer(ctx context.Context, phase policies.Phase, body []byte) ([]byte, error) {
	started := time.Now()
	r, refusal, err := parseWithinLimits(body)
	if err != nil {
		return nil, err
	}
	defer r.Release()
	switch {
	case r.APIVersion != "admission.k8s.io/v1" && r.APIVersion != "admission.k8s.io/v1beta1":
		return nil, fault.Invalid.Errorf("the review's apiVersion is not admission.k8s.io/v1")
	case r.UID == "":
		return nil, fault.Invalid.Errorf("the review has no request.uid")
	}
	var decision *Decision
	if refusal != nil {
		decision = e.refuse(ctx, phase, r, refusal, started)
	} else {
		decision = e.decide(ctx, phase, r, started)
	}
	response, err := decision.Response()
	if err != nil {
		return nil, err
	}
	return json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: r.APIVersion, Kind: "AdmissionReview"},
		Response: response,
	})
}

// Response is what the apiserver is told.
func (d *Decision) Response() (*admissionv1.AdmissionResponse, error) {
	response := &admissionv1.AdmissionResponse{UID: types.UID(d.UID), Allowed: d.Allowed || d.Shadow}
	if d.Shadow {
		return response, nil
	}
	for _, finding := range d.Findings {
		if finding.Action == policies.Warn {
			response.Warnings = append(response.Warnings, oneLine(finding.String()))
		}
	}
	response.AuditAnnotations = d.auditAnnotations()
	if !d.Allowed {
		response.Result = d.status()
	} else if len(d.Patch) > 0 {
		patch, err := json.Marshal(d.Patch)
		if err != nil {
			return nil, err
		}
		response.Patch, response.PatchType = patch, new(admissionv1.PatchTypeJSONPatch)
	}
	return response, nil
}

// auditAnnotations has the policies' own under one key, since the apiserver drops a webhook's key that is long or has a slash.
func (d *Decision) auditAnnotations() map[string]string {
	audited := policies.Lines(d.Findings, func(f policies.Finding) bool { return f.AlsoAudited || f.Action == policies.Audit && !f.Quiet })
	if audited == "" && len(d.Annotations) == 0 {
		return nil
	}
	annotations := map[string]string{}
	if audited != "" {
		annotations["audit"] = audited
	}
	if len(d.Annotations) > 0 {
		encoded, _ := json.Marshal(d.Annotations) // strings always encode
		annotations["annotations"] = string(encoded)
	}
	return annotations
}

// status lists every denial. Its code is the first one's, and 500 only if all of them are errors.
func (d *Decision) status() *metav1.Status {
	status := &metav1.Status{Status: metav1.StatusFailure, Code: http.StatusInternalServerError}
	for _, finding := range d.Findings {
		if finding.Denies() && status.Code == http.StatusInternalServerError && finding.Code != 0 {
			status.Code = finding.Code
		}
	}
	status.Message, status.Reason = policies.Lines(d.Findings, policies.Finding.Denies), reasons[status.Code]
	return status
}

var reasons = map[int32]metav1.StatusReason{
	http.StatusBadRequest:            metav1.StatusReasonBadRequest,
	http.StatusForbidden:             metav1.StatusReasonForbidden,
	http.StatusNotFound:              metav1.StatusReasonNotFound,
	http.StatusUnauthorized:          metav1.StatusReasonUnauthorized,
	http.StatusRequestEntityTooLarge: metav1.StatusReasonRequestEntityTooLarge,
	http.StatusUnprocessableEntity:   metav1.StatusReasonInvalid,
	http.StatusInternalServerError:   metav1.StatusReasonInternalError,
}

// oneLine keeps a warning from being dropped, as the apiserver drops any that has a control character.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
