package plan

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"postern.dev/postern/internal/fault"
)

// mergeSchemas holds the types whose lists merge by a key, such as a container's name.
var mergeSchemas = map[schema.GroupKind]runtime.Object{
	{Kind: "Pod"}:                        &corev1.Pod{},
	{Kind: "ReplicationController"}:      &corev1.ReplicationController{},
	{Kind: "Service"}:                    &corev1.Service{},
	{Kind: "ServiceAccount"}:             &corev1.ServiceAccount{},
	{Group: "apps", Kind: "DaemonSet"}:   &appsv1.DaemonSet{},
	{Group: "apps", Kind: "Deployment"}:  &appsv1.Deployment{},
	{Group: "apps", Kind: "ReplicaSet"}:  &appsv1.ReplicaSet{},
	{Group: "apps", Kind: "StatefulSet"}: &appsv1.StatefulSet{},
	{Group: "batch", Kind: "CronJob"}:    &batchv1.CronJob{},
	{Group: "batch", Kind: "Job"}:        &batchv1.Job{},
}

func applyPatches(items []*item, patches []Patch, variables *expander, report *report) {
	for i, patch := range patches {
		matched := false
		for _, it := range items {
			if !matchesKind(patch.Kind, it.gvk) || patch.Name != "" && patch.Name != it.name {
				continue
			}
			matched = true
			if err := applyPatch(it, patch, variables); err != nil {
				it.invalid("", "patches[%d]: %v", i, err)
			} else if identify(it) {
				it.changed("", "patched by patches[%d]", i)
			}
		}
		// Not an error: a pull request may remove the object.
		if !matched {
			report.changes = append(report.changes, Change{
				Object:  patch.Kind + "/" + cmp.Or(patch.Name, "*"),
				Message: fmt.Sprintf("patches[%d] matches no object", i),
			})
		}
	}
}

func applyPatch(it *item, patch Patch, variables *expander) error {
	operations := make([]any, len(patch.Ops))
	for i, operation := range patch.Ops {
		operations[i] = operation
	}
	expanded, problem := variables.object(fields{"merge": patch.Merge, "ops": operations})
	if problem != nil {
		return problem
	}

	encoded, contentErr := json.Marshal(it.Content)
	merge, mergeErr := json.Marshal(expanded["merge"])
	ops, opsErr := json.Marshal(expanded["ops"])
	if err := errors.Join(contentErr, mergeErr, opsErr); err != nil {
		return err
	}

	encoded, err := mergePatch(it.gvk.GroupKind(), encoded, merge)
	if err != nil {
		return err
	}
	if encoded, err = jsonPatch(encoded, ops); err != nil {
		return err
	}
	it.Content = nil
	return utiljson.Unmarshal(encoded, &it.Content)
}

func mergePatch(kind schema.GroupKind, encoded, patch []byte) (merged []byte, err error) {
	typed, known := mergeSchemas[kind]
	if !known {
		return jsonpatch.MergePatch(encoded, patch)
	}
	// The library panics on some ill-typed objects, such as a map for a container's name.
	defer fault.Recover(func(*fault.Panic) { err = errors.New("the object or the patch has a field of the wrong type") })
	return strategicpatch.StrategicMergePatch(encoded, patch, typed)
}

func jsonPatch(encoded, ops []byte) ([]byte, error) {
	patch, err := jsonpatch.DecodePatch(ops)
	if err != nil {
		return nil, err
	}
	options := jsonpatch.NewApplyOptions()
	options.EnsurePathExistsOnAdd = true
	return patch.ApplyWithOptions(encoded, options)
}
