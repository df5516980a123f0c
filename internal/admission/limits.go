package admission

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/document/clip"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
)

const (
	// maxReviewValues is ten times the values in an update of a CustomResourceDefinition as large as Kyverno's.
	maxReviewValues = 300_000
	// A value is held by the parser, as a Go value, in an engine's form, and in a mutator's copy. So is a byte of text.
	bytesPerValue = 800
	bytesPerByte  = 8
	// Up to this length, the estimate of a review's values may be too high.
	shortReview = 16 << 10

	// What is kept of one policy's findings on one object, and of one finding's text.
	maxFindings     = 100
	maxFindingBytes = 64 << 10
	maxMessageBytes = 16 << 10
)

// limitsPolicy is the name on a finding that says why no policy was asked.
const limitsPolicy = "limits"

// MemoryFor estimates the bytes that judging a review takes. Its values count for far more than its length.
func MemoryFor(review []byte) int64 {
	values := estimateValues(review)
	if values > maxReviewValues {
		return 0 // It is refused unparsed.
	}
	return int64(values*bytesPerValue + len(review)*bytesPerByte)
}

// estimateValues is never below countValues. In a short text it also counts the punctuation inside strings, which is far quicker.
func estimateValues(text []byte) int {
	if len(text) > shortReview {
		return countValues(text)
	}
	return bytes.Count(text, []byte(",")) + bytes.Count(text, []byte("[")) + bytes.Count(text, []byte("{"))
}

// countValues counts the items of a JSON text's lists and objects, and an empty one as having one.
func countValues(text []byte) (values int) {
	inString := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			inString = !inString
		case c == '\\':
			i++
		case !inString && (c == ',' || c == '[' || c == '{'):
			values++
		}
	}
	return values
}

// A reviewHeader is a review without its objects.
type reviewHeader struct {
	metav1.TypeMeta
	Request struct {
		UID             string                      `json:"uid"`
		Resource        metav1.GroupVersionResource `json:"resource"`
		RequestResource metav1.GroupVersionResource `json:"requestResource"`
		Kind            metav1.GroupVersionKind     `json:"kind"`
		SubResource     string                      `json:"subResource"`
		Namespace       string                      `json:"namespace"`
		Name            string                      `json:"name"`
		Operation       string                      `json:"operation"`
		DryRun          bool                        `json:"dryRun"`
		UserInfo        struct {
			Username string `json:"username"`
		} `json:"userInfo"`
	} `json:"request"`
}

// parseWithinLimits gives a review that is too large without its objects, and with the finding that refuses it.
func parseWithinLimits(body []byte) (_ *policies.Request, refusal *policies.Finding, err error) {
	// Each value takes a byte at least, so a short review needs no counting.
	if len(body) > maxReviewValues && countValues(body) > maxReviewValues {
		var header reviewHeader
		if json.Unmarshal(body, &header) != nil {
			return nil, nil, fault.Invalid.Errorf("the body is not an AdmissionReview")
		}
		if body, err = json.Marshal(header); err != nil {
			return nil, nil, err
		}
		refusal = &policies.Finding{
			Policy: limitsPolicy, Action: policies.Deny, Code: http.StatusRequestEntityTooLarge,
			Message: fmt.Sprintf("the review has more than %d values, which is too many to judge", maxReviewValues),
		}
	}
	request, err := policies.ParseReview(body)
	return request, refusal, err
}

// refuse denies a request unjudged, unless nothing would have judged it. An HTTP error would leave it to the webhook's
// failure policy, and under Ignore anyone could escape the policies by padding an object.
func (e *Evaluator) refuse(
	ctx context.Context, phase policies.Phase, request *policies.Request, refusal *policies.Finding, started time.Time,
) *Decision {
	request.Now = e.options.Now()
	c := e.currentChain(ctx)
	decision := newDecision(phase, request, c.set.Revision)
	decision.Shadow = e.options.Shadow
	covered := e.options.Before != nil || len(c.candidates(phase, &request.Attributes)) > 0
	if covered && !e.options.ignores(request) {
		decision.Allowed, decision.Findings = false, []policies.Finding{*refusal}
	}
	e.record(decision, request, started)
	return decision
}

// unjudged is the verdict on a stored object that no policy could be given, such as one that is nested too deep.
// An error would let whoever wrote it hide the objects after it from a scan.
func unjudged(object map[string]any, cause error) Checked {
	finding := policies.Finding{Policy: limitsPolicy, Action: policies.Deny, Error: true, Message: cause.Error()}
	return Checked{Defaulted: object, Object: object, Findings: []policies.Finding{finding}}
}

// boundFindings keeps the first findings of each policy and action, and counts the rest in one more. So the verdict stands.
func boundFindings(findings []policies.Finding) []policies.Finding {
	if len(findings) <= maxFindings && sizeOf(findings) <= maxMessageBytes {
		return findings // Even all together they reach no limit.
	}

	type group struct {
		policy string
		action policies.Action
	}
	type tally struct{ count, bytes, omitted, summaryAt int }

	var kept []policies.Finding
	tallies := map[group]tally{}
	for _, finding := range findings {
		key := group{finding.Policy, finding.Action}
		t := tallies[key]
		switch {
		case t.count < maxFindings && t.bytes < maxFindingBytes:
			finding.Message, finding.Field = shorten(finding.Message), shorten(finding.Field)
			t.count++
			t.bytes += len(finding.Message) + len(finding.Field)
			kept = append(kept, finding)
		case t.omitted == 0:
			t.omitted, t.summaryAt = 1, len(kept)
			finding.Field = ""
			kept = append(kept, finding)
		default:
			t.omitted++
		}
		tallies[key] = t
	}
	for _, t := range tallies {
		if t.omitted > 0 {
			kept[t.summaryAt].Message = fmt.Sprintf("and %d more, past the limit of %d findings or %d KiB for one policy",
				t.omitted, maxFindings, maxFindingBytes>>10)
		}
	}
	return kept
}

func shorten(text string) string { return clip.Bytes(text, maxMessageBytes) }

// keepOneFinding keeps the first denial, or else the first finding.
func (c *Checked) keepOneFinding() {
	if len(c.Findings) > 1 {
		c.Findings = []policies.Finding{c.Findings[max(0, slices.IndexFunc(c.Findings, policies.Finding.Denies))]}
	}
	if c.Pod != nil {
		c.Pod.keepOneFinding()
	}
}

// perItem is about what an entry of a list takes besides its text.
const perItem = 100

func sizeOf(findings []policies.Finding) (size int) {
	for _, finding := range findings {
		size += perItem + len(finding.Message) + len(finding.Field)
	}
	return size
}

// Size is about how many bytes a decision takes.
func (d *Decision) Size() int {
	size := len(d.UID) + len(d.Operation) + len(d.APIVersion) + len(d.Kind) + len(d.Subresource)
	size += len(d.Namespace) + len(d.Name) + len(d.User) + perItem*len(d.Excused) + sizeOf(d.Findings)
	for _, operation := range d.Patch {
		size += perItem + len(operation.Path) + len(operation.Value)
	}
	for key, value := range d.Annotations {
		size += perItem + len(key) + len(value)
	}
	return size
}
