package policies

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
)

func TestBadBodiesAreRefusedWithoutBeingQuoted(t *testing.T) {
	for body, want := range map[string]string{
		``:                                                  "not valid JSON, at byte 0",
		`{"request": {"object": {"hunter2" 1}`:              "not valid JSON, at byte 35",
		`{"request": {"hunter2": 01}}`:                      "not valid JSON",
		`{"request": {"hunter2": "\x"}}`:                    "not valid JSON",
		`{"request": {"hunter2": NaN}}`:                     "not valid JSON",
		`{"request": {"hunter2": "\u12"}}`:                  "not valid JSON",
		"{\"request\": {\"hunter2\": \"\t\"}}":              "not valid JSON",
		`{"request": {}} hunter2`:                           "not valid JSON",
		`["hunter2"]`:                                       "it has no request",
		`{"request": {"object": "hunter2"}}`:                "request.object is a JSON string",
		strings.Repeat("[", 400) + strings.Repeat("]", 400): "nested more than 300 deep",
	} {
		_, err := ParseReview([]byte(body))
		if fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40s: got %v, want %q", body, err, want)
		}
	}
}

func TestADerivedReviewLeavesTheOriginalAlone(t *testing.T) {
	r, err := ParseReview([]byte(`{"request": {"object": {"metadata": {"name": "new"}}, "oldObject": {"metadata": {"name": "old"}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	edited, err := r.WithObject(map[string]any{"metadata": map[string]any{"name": "edited"}})
	if err != nil {
		t.Fatal(err)
	}
	for want, review := range map[string]*Request{"new": r, "edited": edited, "old": r.unchanged()} {
		diff := cmp.Diff(map[string]any{"metadata": map[string]any{"name": want}}, review.Member("object"))
		parsed := must.Get(review.JSON())(t)
		if diff != "" || review.Object.Name != want || text(parsed.Get("request", "object", "metadata"), "name") != want {
			t.Errorf("named %s, want %s: %s", review.Object.Name, want, diff)
		}
	}
}

func TestAnEditedObjectIsCopiedAndChecked(t *testing.T) {
	r := must.Get(ParseReview([]byte(`{"request": {"object": {}}}`)))(t)
	shared := map[string]any{"replicas": 1}
	edited := must.Get(r.WithObject(map[string]any{"spec": shared}))(t)
	if shared["replicas"] != 1 {
		t.Errorf("the mutator's own map now holds %#v", shared)
	}
	shared["replicas"] = 2
	if diff := cmp.Diff(map[string]any{"spec": map[string]any{"replicas": json.Number("1")}}, edited.Member("object")); diff != "" {
		t.Error(diff)
	}

	cycle := map[string]any{}
	cycle["self"] = cycle
	for name, object := range map[string]map[string]any{"a cycle": cycle, "a bad number": {"n": json.Number("many")}} {
		if _, err := r.WithObject(object); err == nil || !strings.Contains(err.Error(), "is not JSON") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`{"request": {"object": {"n": 8611686018427387904, "f": 1.50e+3, "s": "é\u0000\"\ud83d\ude00", "a\/b": [null, true, {}]}}}`)
	f.Add(`{"request": {"kind": 3, "userInfo": [], "object": {"metadata": {"labels": {"a": 1}, "annotations": []}}, "oldObject": null}}`)
	f.Add(`{"request": {"object": {"a": 1, "a": 2}}}`)
	f.Add(`{"request": {"object": {"a": NaN}}}`)
	f.Fuzz(func(t *testing.T, body string) {
		r, err := ParseReview([]byte(body))
		if err != nil {
			return
		}
		defer r.Release()
		var want any
		decoder := json.NewDecoder(strings.NewReader(body))
		decoder.UseNumber()
		if err := decoder.Decode(&want); err != nil {
			t.Fatalf("accepted what encoding/json refuses: %v", err)
		}
		// encoding/json replaces broken text, which an apiserver never sends.
		if encoded, _ := json.Marshal(want); !utf8.ValidString(body) || bytes.ContainsRune(encoded, utf8.RuneError) {
			return
		}
		if diff := cmp.Diff(want, DecodeJSON(r.review)); diff != "" {
			t.Error(diff)
		}
	})
}
