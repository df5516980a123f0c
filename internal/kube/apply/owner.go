package apply

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	kubeobject "postern.dev/postern/internal/kube/object"
)

// An Owner is whom objects are written for: an environment, the shared stacks or an install.
type Owner struct {
	// Manager is the field manager. Each owner needs its own.
	Manager string
	// Labels go on every object, and together select no other owner's.
	Labels map[string]string
}

// Owns reports whether an object is the owner's to change. Its labels or its field manager
// will do, since losing one of them is drift.
func (o Owner) Owns(live *unstructured.Unstructured) bool {
	return o.Wrote(live) || labels.SelectorFromValidatedSet(o.Labels).Matches(labels.Set(live.GetLabels()))
}

// Wrote reports whether the owner itself applied an object. Labels cannot
// tell, because controllers copy them to what they make.
func (o Owner) Wrote(live *unstructured.Unstructured) bool { return o.fields(live) != nil }

// AppliedHash hashes an object just after the owner wrote it. Whoever then changes
// or removes one of the owner's fields takes it out of the owner's managed
// fields, and so changes the hash; status, defaults and others' additions do not.
func (o Owner) AppliedHash(live *unstructured.Unstructured) string {
	parts := []any{live.GetUID(), HashOf(live), o.fields(live)}
	if updated := o.updatedFields(live); updated != nil {
		parts = append(parts, updated)
	}
	return digest(parts)
}

// Intact reports whether live, of which metadata is enough, is the object with
// the given hash and has not drifted since its [Owner.AppliedHash] was taken.
func (o Owner) Intact(live *unstructured.Unstructured, hash, appliedHash string) bool {
	return live != nil && live.GetDeletionTimestamp() == nil && HashOf(live) == hash && o.AppliedHash(live) == appliedHash
}

// updater is the field manager of what the owner cannot apply: see [Applier.writeWhole].
func (o Owner) updater() string { return o.Manager + "-update" }

// fields gives the set of fields that the owner has written, or nil.
func (o Owner) fields(live *unstructured.Unstructured) map[string]any {
	if applied := o.appliedFields(live); applied != nil {
		return applied
	}
	return o.updatedFields(live)
}

func (o Owner) appliedFields(live *unstructured.Unstructured) map[string]any {
	return managedBy(live, o.Manager, "Apply")
}

func (o Owner) updatedFields(live *unstructured.Unstructured) map[string]any {
	return managedBy(live, o.updater(), "Update")
}

func managedBy(live *unstructured.Unstructured, manager, operation string) map[string]any {
	for _, entry := range kubeobject.Maps(live.Object, "metadata", "managedFields") {
		if entry["manager"] == manager && entry["operation"] == operation {
			return kubeobject.Map(entry, "fieldsV1")
		}
	}
	return nil
}
