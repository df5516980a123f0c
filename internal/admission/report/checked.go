package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/plan"
)

// Describe makes a verdict fit to show: findings get their lines, and a Secret's values are masked.
// The origin is zero for an object from a cluster. The ignored namespaces are the evaluator's.
func Describe(checked admission.Checked, origin plan.Origin, ignoredNamespaces []string) (Object, error) {
	judged := unstructured.Unstructured{Object: checked.Defaulted}
	request := match.Request{Kind: judged.GroupVersionKind(), Namespace: judged.GetNamespace(), Name: judged.GetName()}
	namespace := request.EffectiveNamespace()
	object := Object{
		APIVersion: judged.GetAPIVersion(), Kind: judged.GetKind(), Namespace: judged.GetNamespace(),
		Name: cmp.Or(judged.GetName(), judged.GetGenerateName()), UID: string(judged.GetUID()),
		File: origin.File, Line: origin.Line,
		Allowed: checked.Allowed, Excused: checked.Excused, Patch: checked.Patch, Mutators: checked.Mutators,
		Ignored: namespace != "" && match.AnyGlob(ignoredNamespaces, namespace),
		Passed:  slices.Clone(checked.Matched),
	}
	for _, found := range checked.Findings {
		at := origin.At(found.Field)
		object.Findings = append(object.Findings, Finding{
			Policy: found.Policy, Action: found.Action, Message: found.Message, Field: found.Field, Error: found.Error,
			File: at.File, Line: at.Line,
		})
		object.Passed = slices.DeleteFunc(object.Passed, func(policy string) bool { return policy == found.Policy })
	}
	slices.SortStableFunc(object.Findings, func(a, b Finding) int { return cmp.Compare(a.Line, b.Line) })
	if len(checked.Patch) == 0 {
		return object, nil
	}
	var err error
	if object.Diff, err = diff(oneLine(object.String()), checked); err != nil {
		return object, fmt.Errorf("%s: show the patch: %w", object, err)
	}
	return object, nil
}

// diff compares the object as YAML before and after the mutators. The API's defaults are on both sides.
func diff(name string, checked admission.Checked) (string, error) {
	before, err := yaml.Marshal(masked(checked.Defaulted))
	if err != nil {
		return "", err
	}
	after, err := yaml.Marshal(masked(checked.Object))
	if err != nil {
		return "", err
	}
	if text := udiff.Unified(name, name+" (mutated)", string(before), string(after)); text != "" {
		return text, nil
	}
	// Only masked values changed.
	var text strings.Builder
	for _, operation := range checked.Patch {
		fmt.Fprintf(&text, "%s %s (the value is masked)\n", operation.Op, oneLine(operation.Path))
	}
	return text.String(), nil
}

func masked(body map[string]any) map[string]any {
	if object.IsSecret(body) {
		return object.MaskSecret(body)
	}
	return body
}
