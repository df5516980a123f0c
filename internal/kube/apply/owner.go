package apply

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
)

// An Owner is whom objects are written for: an environment, the shared stacks or an install.
type Owner struct {
	// Manager is the field manager. Each owner needs its own.
	Manager string
	// Labels go on every object, and together select no other owner's.
	Labels map[string]string
}

// Owns reports whether an object is the owner's to change. Either mark will
// do, since losing one of them is drift.
func (o Owner) Owns(live *unstructured.Unstructured) bool {
	return o.Wrote(live) || labels.SelectorFromValidatedSet(o.Labels).Matches(labels.Set(live.GetLabels()))
}

// Wrote reports whether the owner itself applied an object. Labels cannot
// tell, because controllers copy them to what they make.
func (o Owner) Wrote(live *unstructured.Unstructured) bool { return o.fields(live) != nil }

// AppliedHash sums up an object just after the owner wrote it. Whoever then changes
// or removes one of the owner's fields takes it out of the owner's managed
// fields, and so breaks the seal; status, defaults and others' additions do not.
func (o Owner) AppliedHash(live *unstructured.Unstructured) string {
	return digest([]any{live.GetUID(), HashOf(live), o.fields(live)})
}

// Intact reports whether live, of which metadata is enough, is the object with
// the given hash and has not drifted since it was sealed.
func (o Owner) Intact(live *unstructured.Unstructured, hash, seal string) bool {
	return live != nil && live.GetDeletionTimestamp() == nil && HashOf(live) == hash && o.AppliedHash(live) == seal
}

// fields gives the set of fields that the owner has applied, or nil.
func (o Owner) fields(live *unstructured.Unstructured) map[string]any {
	for _, entry := range managedFields(live) {
		if entry["manager"] == o.Manager && entry["operation"] == "Apply" {
			fields, _ := entry["fieldsV1"].(map[string]any)
			return fields
		}
	}
	return nil
}

// managedFields avoids the conversion that [unstructured.Unstructured.GetManagedFields] pays for.
func managedFields(live *unstructured.Unstructured) []map[string]any {
	field, _, _ := unstructured.NestedFieldNoCopy(live.Object, "metadata", "managedFields")
	list, _ := field.([]any)
	entries := make([]map[string]any, 0, len(list))
	for _, item := range list {
		if entry, ok := item.(map[string]any); ok {
			entries = append(entries, entry)
		}
	}
	return entries
}
