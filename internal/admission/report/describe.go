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

// Describe prepares the result of a check for a report: findings get their lines, and a Secret's values are masked.
// The origin is zero for an object from a cluster. The ignored namespaces are the evaluator's.
func Describe(checked admission.Checked, origin plan.Origin, ignoredNamespaces []string) (Object, error) {
	judged := unstructured.Unstructured{Object: checked.Defaulted}
	request := match.Attributes{Kind: judged.GroupVersionKind(), Namespace: judged.GetNamespace(), Name: judged.GetName()}
	namespace := request.EffectiveNamespace()
	described := Object{
		APIVersion: judged.GetAPIVersion(), Kind: judged.GetKind(), Namespace: judged.GetNamespace(),
		Name: cmp.Or(judged.GetName(), judged.GetGenerateName()), UID: string(judged.GetUID()),
		File: origin.File, Line: origin.Line,
		Allowed: checked.Allowed, Excused: checked.Excused, Patch: checked.Patch, Mutators: checked.Mutators,
		Ignored: namespace != "" && match.AnyGlob(ignoredNamespaces, namespace),
		Passed:  slices.Clone(checked.Matched), Explanations: checked.Explanations,
	}

	for _, finding := range checked.Findings {
		at := origin.At(finding.Field)
		described.Findings = append(described.Findings, Finding{Finding: finding, File: at.File, Line: at.Line})
		described.Passed = slices.DeleteFunc(described.Passed, func(policy string) bool { return policy == finding.Policy })
	}
	slices.SortStableFunc(described.Findings, func(a, b Finding) int { return cmp.Compare(a.Line, b.Line) })

	if err := described.addDiffs(checked); err != nil {
		return described, fmt.Errorf("%s: show the patch: %w", described, err)
	}
	return described, nil
}

// addDiffs shows what the mutators changed in the object, and then in its Pod.
func (o *Object) addDiffs(checked admission.Checked) (err error) {
	name := oneLine(o.String())
	if o.Diff, err = diff(name, checked); err != nil || checked.Pod == nil {
		return err
	}

	o.PodPatch = checked.Pod.Patch
	for _, mutator := range checked.Pod.Mutators {
		if !slices.Contains(checked.Mutators, mutator) {
			o.Mutators = append(slices.Clip(o.Mutators), mutator)
		}
	}
	podDiff, err := diff("the Pod of "+name, *checked.Pod)
	o.Diff += podDiff
	return err
}

// diff compares the object as YAML before and after the mutators. The API's defaults are on both sides.
func diff(name string, checked admission.Checked) (string, error) {
	if len(checked.Patch) == 0 {
		return "", nil
	}

	if text, err := Diff(name, checked.Defaulted, name+" (mutated)", checked.Object); text != "" || err != nil {
		return text, err
	}

	// Only masked values changed.
	var text strings.Builder
	for _, operation := range checked.Patch {
		fmt.Fprintf(&text, "%s %s (the value is masked)\n", operation.Op, oneLine(operation.Path))
	}
	return text.String(), nil
}

// Diff is a unified diff of two objects as YAML, with a Secret's values masked.
func Diff(beforeName string, before map[string]any, afterName string, after map[string]any) (string, error) {
	beforeText, beforeErr := maskedYAML(before)
	afterText, afterErr := maskedYAML(after)
	if err := cmp.Or(beforeErr, afterErr); err != nil {
		return "", err
	}
	return udiff.Unified(beforeName, afterName, string(beforeText), string(afterText)), nil
}

func maskedYAML(fields map[string]any) ([]byte, error) {
	if object.IsSecret(fields) {
		fields = object.MaskSecret(fields)
	}
	return yaml.Marshal(fields)
}
