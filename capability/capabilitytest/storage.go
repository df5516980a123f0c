package capabilitytest

import (
	"cmp"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"postern.dev/postern/internal/kube/watch"
	"postern.dev/postern/internal/operator/binding"
)

var errChanged = errors.New("the object has been modified")

type objectKey struct{ root, plural, namespace, name string }

func (k objectKey) resource() schema.GroupResource { return schema.GroupResource{Resource: k.plural} }

// holds takes k as a collection, in which no namespace stands for all.
func (k objectKey) holds(object objectKey) bool {
	return object.root == k.root && object.plural == k.plural && object.namespace == cmp.Or(k.namespace, object.namespace)
}

// A write says which object a call changes, and how. Stored objects are never edited, only replaced.
type write struct {
	key            objectKey
	status, dryRun bool
}

func (a *apiserver) list(in objectKey, selector labels.Selector) []*unstructured.Unstructured {
	var found []*unstructured.Unstructured
	for key, object := range a.objects {
		if in.holds(key) && selector.Matches(labels.Set(object.GetLabels())) {
			found = append(found, object)
		}
	}
	slices.SortFunc(found, func(a, b *unstructured.Unstructured) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return found
}

func (a *apiserver) create(w write, body []byte) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(body); err != nil {
		return nil, err
	}
	if object.GetName() == "" && object.GetGenerateName() != "" {
		object.SetName(a.generateName(object.GetGenerateName()))
	}
	w.key.name = object.GetName()
	switch {
	case w.key.name == "":
		return nil, errors.New("the object needs a name or a generateName")
	case a.objects[w.key] != nil:
		return nil, apierrors.NewAlreadyExists(w.key.resource(), w.key.name)
	}
	object.SetNamespace(w.key.namespace)
	object.SetUID(types.UID(a.generateName("uid-")))
	object.SetCreationTimestamp(metav1.NewTime(a.now()))
	object.SetGeneration(1)
	a.commit(w, watch.Added, object, nil)
	return object, nil
}

func (a *apiserver) update(w write, old *unstructured.Unstructured, body []byte) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(body); err != nil {
		return nil, err
	}
	if version := object.GetResourceVersion(); version != "" && version != old.GetResourceVersion() {
		return nil, apierrors.NewConflict(w.key.resource(), w.key.name, errChanged)
	}
	if w.status {
		status := object.Object["status"]
		object = old.DeepCopy()
		object.Object["status"] = status
	}
	object.SetNamespace(old.GetNamespace())
	object.SetUID(old.GetUID())
	object.SetResourceVersion(old.GetResourceVersion())
	object.SetCreationTimestamp(old.GetCreationTimestamp())
	object.SetDeletionTimestamp(old.GetDeletionTimestamp())
	object.SetGeneration(old.GetGeneration())
	if !reflect.DeepEqual(desired(object), desired(old)) {
		object.SetGeneration(old.GetGeneration() + 1)
	}
	switch {
	case object.GetDeletionTimestamp() != nil && len(object.GetFinalizers()) == 0:
		a.commit(w, watch.Deleted, object, nil)
	case !reflect.DeepEqual(object.Object, old.Object):
		a.commit(w, watch.Modified, object, old)
	}
	return object, nil
}

// desired is the part of an object whose changes make a new generation.
func desired(object *unstructured.Unstructured) map[string]any {
	fields := object.DeepCopy().Object
	delete(fields, "metadata")
	delete(fields, "status")
	dropEmpty(fields)
	return fields
}

// dropEmpty removes what a Go type adds on its way through JSON, such as "strategy": {}.
func dropEmpty(value any) (empty bool) {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(_ string, field any) bool { return dropEmpty(field) })
		return len(value) == 0
	case []any:
		for _, element := range value {
			dropEmpty(element)
		}
	}
	return value == nil
}

func (a *apiserver) delete(w write, old *unstructured.Unstructured, must metav1.Preconditions) error {
	uid, version := old.GetUID(), old.GetResourceVersion()
	if ptr.Deref(must.UID, uid) != uid || ptr.Deref(must.ResourceVersion, version) != version {
		return apierrors.NewConflict(w.key.resource(), w.key.name, errChanged)
	}
	object := old.DeepCopy()
	switch {
	case len(old.GetFinalizers()) == 0:
		a.commit(w, watch.Deleted, object, nil)
	case old.GetDeletionTimestamp() == nil:
		object.SetDeletionTimestamp(new(metav1.NewTime(a.now())))
		a.commit(w, watch.Modified, object, old)
	}
	return nil
}

func (a *apiserver) commit(w write, change watch.ChangeType, object, old *unstructured.Unstructured) {
	if w.dryRun {
		return
	}
	a.version++
	object.SetResourceVersion(strconv.Itoa(a.version))
	a.objects[w.key] = object
	if change == watch.Deleted {
		delete(a.objects, w.key)
	}
	event := binding.Event{Type: change, Object: object, Old: old}
	a.changes = append(a.changes, event)
	a.history.Add(keyedChange{w.key, event})
}

func (a *apiserver) nextChange() (change binding.Event, pending bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.changes) == 0 {
		return change, false
	}
	change, a.changes = a.changes[0], a.changes[1:]
	return change, true
}
