package admission

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/bundle"
	"postern.dev/postern/policies/load"
)

type fields = map[string]any

var testTime = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// policy writes a package. The settings go under custom.
func policy(name, settings, rules string) string {
	return fmt.Sprintf("# METADATA\n# custom: {%s}\npackage %s\no := input.request.object\n%s", settings, name, rules)
}

// constraint writes a template with one rule, and a constraint of it.
func constraint(name, spec, rule string) string {
	return fmt.Sprintf(`{apiVersion: templates.gatekeeper.sh/v1, kind: ConstraintTemplate, metadata: {name: %[1]s}, spec: {
  crd: {spec: {names: {kind: K%[1]s}}}, targets: [{target: admission.k8s.gatekeeper.sh, rego: %[3]q}]}}
---
{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: K%[1]s, metadata: {name: %[1]s}, spec: {%[2]s}}`, name, spec, "package t\n"+rule)
}

const alwaysViolated = `violation[{"msg": "no"}] { true }`

func exception(spec string) string {
	return `{apiVersion: postern.dev/v1, kind: Exception, metadata: {name: e}, spec: {reason: because, expires: 2027-01-02, ` + spec + `}}`
}

// newEvaluator loads Rego, YAML and the names of built-in sets.
func newEvaluator(t testing.TB, options Options, sources ...string) *Evaluator {
	t.Helper()
	files := bundle.Files{}
	for i, source := range sources {
		extension := ".rego"
		if strings.HasPrefix(source, "{") {
			extension = ".yaml"
		}
		files[fmt.Sprint(i, extension)] = []byte(source)
	}
	if len(sources) > 0 && strings.HasPrefix(sources[0], "builtin:") {
		dir := t.TempDir()
		delete(files, "0.rego")
		files["empty.rego"] = []byte("package empty")
		for name, content := range files {
			must.Succeed(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		}
		loader, err := load.New(t.Context(), load.Options{Sources: append(strings.Fields(sources[0]), dir)})
		must.Succeed(t, err)
		options.Policies = loader.Current
	} else {
		parsed, err := load.Parse(".", files)
		must.Succeed(t, err)
		set, err := load.Compile(policies.Settings{}, parsed)
		must.Succeed(t, err)
		options.Policies = Fixed(set)
	}
	if options.Now == nil {
		options.Now = func() time.Time { return testTime }
	}
	e, err := New(options)
	must.Succeed(t, err)
	return e
}

func objects(t testing.TB, text string) []fields {
	t.Helper()
	docs, err := document.Parse("test.yaml", []byte(text))
	must.Succeed(t, err)
	parsed := make([]fields, len(docs))
	for i, doc := range docs {
		parsed[i] = doc.Object().Object
	}
	return parsed
}

func object(t testing.TB, text string) fields { return objects(t, text)[0] }

func pod(t testing.TB, metadata, spec string) fields {
	return object(t, `{apiVersion: v1, kind: Pod, metadata: {`+metadata+`}, spec: {`+spec+`}}`)
}

func encode(t testing.TB, value any) []byte {
	t.Helper()
	data, err := json.Marshal(value)
	must.Succeed(t, err)
	return data
}

func decode(t testing.TB, data []byte) (value fields) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	must.Succeed(t, decoder.Decode(&value))
	return value
}

// reviewOf wraps objects as the apiserver does, in the namespace shop. Further members go into the request.
func reviewOf(t testing.TB, operation string, object, old fields, members ...any) []byte {
	u := unstructured.Unstructured{Object: object}
	if object == nil {
		u.Object = old
	}
	gvk := u.GroupVersionKind()
	request := fields{
		"uid": "1", "operation": operation, "namespace": "shop", "name": u.GetName(), "object": object, "oldObject": old,
		"kind":     fields{"group": gvk.Group, "version": gvk.Version, "kind": gvk.Kind},
		"resource": fields{"group": gvk.Group, "version": gvk.Version, "resource": kinds.Plural(gvk.Kind)},
	}
	for i := 0; i < len(members); i += 2 {
		request[members[i].(string)] = members[i+1]
	}
	return encode(t, fields{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

func create(t testing.TB, object fields, members ...any) []byte {
	return reviewOf(t, match.Create, object, nil, members...)
}

func answer(t testing.TB, e *Evaluator, phase policies.Phase, body []byte) *admissionv1.AdmissionResponse {
	t.Helper()
	data, err := e.Answer(t.Context(), phase, body)
	must.Succeed(t, err)
	var review admissionv1.AdmissionReview
	must.Succeed(t, json.Unmarshal(data, &review))
	return review.Response
}

// verdict puts a whole response on one line.
func verdict(t testing.TB, e *Evaluator, phase policies.Phase, body []byte) string {
	t.Helper()
	response := answer(t, e, phase, body)
	parts := []string{"allowed"}
	if !response.Allowed {
		parts[0] = fmt.Sprint(response.Result.Code, " ", strings.ReplaceAll(response.Result.Message, "\n", " | "))
	}
	for _, warning := range response.Warnings {
		parts = append(parts, "warning "+warning)
	}
	if audit, ok := response.AuditAnnotations["audit"]; ok {
		parts = append(parts, "audit "+audit)
	}
	if response.Patch != nil || response.PatchType != nil {
		parts = append(parts, string(response.Patch))
	}
	return strings.Join(parts, "; ")
}

// applied uses the apiserver's library, which has no part in making the patch.
func applied(t testing.TB, object fields, patch []byte) fields {
	t.Helper()
	data := encode(t, object)
	if patch != nil {
		decoded, err := jsonpatch.DecodePatch(patch)
		must.Succeed(t, err)
		data, err = decoded.Apply(data)
		must.Succeed(t, err)
	}
	return decode(t, data)
}

// inGo makes a policy as a capability does.
func inGo(
	name string, phase policies.Phase, onError policies.OnError, run func(*policies.Request) (policies.Result, error),
) *policies.Policy {
	program := policies.ProgramFunc(func(_ context.Context, r *policies.Request) (policies.Result, error) { return run(r) })
	if phase == policies.Mutate {
		return &policies.Policy{Name: name, Action: policies.Deny, OnError: onError, Mutator: program}
	}
	return &policies.Policy{Name: name, Action: policies.Deny, OnError: onError, Validator: program}
}

func labelling(key string) string {
	return `patch contains {"op": "add", "path": ["metadata", "labels", "` + key + `"], "value": "x"}`
}
