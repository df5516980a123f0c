package apply

import (
	"context"
	"reflect"

	"github.com/aymanbagabas/go-udiff"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	kubeobject "postern.dev/postern/internal/kube/object"
)

const mask = "***"

// A Change is what a write would do to one object.
type Change struct {
	Ref
	Action Action `json:"action" doc:"create, change, replace, prune or unchanged"`
	Diff   string `json:"diff,omitempty" doc:"A unified diff of the object as YAML, with a Secret's values masked"`
}

// Preview says what [Applier.Apply] would do, by the apiserver's own dry run.
// live must be the whole object, or nil.
func (a *Applier) Preview(ctx context.Context, object Object, live *unstructured.Unstructured, options Options) (Change, error) {
	result, err := a.attempt(ctx, a.client.DryRun(), object, live, options)
	if err != nil {
		return Change{}, object.failed(err)
	}
	switch result.Action {
	case Created:
		return Creation(object), nil
	case Replaced:
		// The replacement has no defaults yet, so compare only what manifests have set.
		applied := &unstructured.Unstructured{Object: appliedPart(live.Object, a.owner.fields(live))}
		applied.SetName(object.Name)
		applied.SetNamespace(object.Namespace)
		applied.SetGroupVersionKind(object.GroupVersionKind())
		return Change{Ref: object.Ref, Action: Replaced, Diff: Diff(object.Ref, applied, object.body)}, nil
	}
	if diff := Diff(object.Ref, live, result.Live); diff != "" {
		return Change{Ref: object.Ref, Action: Changed, Diff: diff}, nil
	}
	return Change{Ref: object.Ref, Action: Unchanged}, nil
}

// Creation is the change that makes an object where the apiserver cannot be
// asked, because its namespace or its kind does not exist yet.
func Creation(object Object) Change {
	return Change{Ref: object.Ref, Action: Created, Diff: Diff(object.Ref, nil, object.body)}
}

// Removal is the change that prunes a live object.
func Removal(live *unstructured.Unstructured) Change {
	return Change{Ref: RefOf(live), Action: Pruned, Diff: Diff(RefOf(live), live, nil)}
}

// Diff compares two states of an object, either of which may be nil, without
// its status and bookkeeping. Of a Secret's values it shows only which differ.
func Diff(ref Ref, before, after *unstructured.Unstructured) string {
	old, wanted := shown(before), shown(after)
	if ref.GroupKind() == secretKind {
		maskValues(old, wanted)
	}
	return udiff.Unified("live/"+ref.String(), "planned/"+ref.String(), asYAML(old), asYAML(wanted))
}

// shown gives a copy of an object with only what a person would compare.
func shown(object *unstructured.Unstructured) map[string]any {
	if object == nil {
		return nil
	}
	copied, metadata := withoutServerFields(object.Object)
	annotations := ownMap(metadata, "annotations")
	// kubectl's annotation holds a Secret's values in the clear.
	for _, key := range []string{hashAnnotation, specHashAnnotation, runAnnotation, corev1.LastAppliedConfigAnnotation} {
		delete(annotations, key)
	}
	if len(annotations) == 0 {
		delete(metadata, "annotations")
	}
	return copied
}

func maskValues(before, after map[string]any) {
	for _, field := range []string{"data", "stringData"} {
		old, wanted := kubeobject.Map(before, field), kubeobject.Map(after, field)
		if before[field] != nil {
			before[field] = masked(old, wanted, " (before)")
		}
		if after[field] != nil {
			after[field] = masked(wanted, old, " (after)")
		}
	}
}

func masked(values, others map[string]any, suffix string) map[string]any {
	hidden := make(map[string]any, len(values))
	for key, value := range values {
		hidden[key] = mask
		if other, found := others[key]; found && !reflect.DeepEqual(value, other) {
			hidden[key] = mask + suffix
		}
	}
	return hidden
}

func asYAML(object map[string]any) string {
	if object == nil {
		return ""
	}
	text, _ := yaml.Marshal(object) // what was decoded from JSON always encodes
	return string(text)
}
