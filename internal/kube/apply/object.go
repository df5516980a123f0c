package apply

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	kubeobject "postern.dev/postern/internal/kube/object"
)

const (
	hashAnnotation     = "postern.dev/hash"
	specHashAnnotation = "postern.dev/spec-hash"
	// ReplaceAnnotation, set to "true" in a manifest, lets an object that may
	// hold data be deleted and made again when it cannot be changed in place.
	ReplaceAnnotation = "postern.dev/replace"
)

var (
	secretKind        = schema.GroupKind{Kind: "Secret"}
	serviceKind       = schema.GroupKind{Kind: "Service"}
	quotaKind         = schema.GroupKind{Kind: "ResourceQuota"}
	networkPolicyKind = schema.GroupKind{Group: "networking.k8s.io", Kind: "NetworkPolicy"}
	podKind           = schema.GroupKind{Kind: "Pod"}
	jobKind           = schema.GroupKind{Group: "batch", Kind: "Job"}
)

// An Object is a manifest made ready to write.
type Object struct {
	Ref
	// Hash stands for the whole manifest, and is written with it.
	Hash string
	// OverridesAutoscaler has the manifest's replicas written even where an autoscaler has chosen others.
	OverridesAutoscaler bool

	body *unstructured.Unstructured
}

// Prepare marks a manifest as the owner's. The manifest is not changed, and must not be later.
func (o Owner) Prepare(manifest map[string]any) Object {
	copied, metadata := withoutServerFields(manifest)
	body := &unstructured.Unstructured{Object: copied}
	ref := RefOf(body)
	labels := ownMap(metadata, "labels")
	for key, value := range o.Labels {
		labels[key] = value
	}
	annotations := ownMap(metadata, "annotations")
	delete(annotations, hashAnnotation)
	switch ref.GroupKind() {
	case secretKind:
		foldStringData(body.Object)
	case jobKind:
		annotations[specHashAnnotation] = digest(body.Object["spec"])
	}
	hash := digest(body.Object)
	annotations[hashAnnotation] = hash
	body.Object = withoutNulls(body.Object) // after the hash, which stored records hold
	return Object{Ref: ref, Hash: hash, body: body}
}

// withoutServerFields gives a shallow copy of an object without what the apiserver sets, and the copy's own metadata.
func withoutServerFields(object map[string]any) (copied, metadata map[string]any) {
	copied = maps.Clone(object)
	delete(copied, "status")
	metadata = ownMap(copied, "metadata")
	for _, field := range kubeobject.ServerSetMetadata() {
		delete(metadata, field)
	}
	return copied, metadata
}

// HashOf gives the [Object.Hash] that a live object was last written with.
func HashOf(live *unstructured.Unstructured) string { return annotation(live, hashAnnotation) }

func annotation(object *unstructured.Unstructured, key string) string {
	return kubeobject.String(object.Object, "metadata", "annotations", key)
}

// ownMap swaps a child map for a copy that is safe to edit.
func ownMap(parent map[string]any, key string) map[string]any {
	child := kubeobject.Map(parent, key)
	owned := make(map[string]any, len(child)+2)
	maps.Copy(owned, child)
	parent[key] = owned
	return owned
}

// foldStringData moves a Secret's stringData into data. The apiserver would
// too, but then nobody owns those keys: they are neither repaired nor pruned.
func foldStringData(secret map[string]any) {
	if kubeobject.Map(secret, "stringData") == nil {
		return
	}
	plain, data := ownMap(secret, "stringData"), ownMap(secret, "data")
	for key, value := range plain {
		if text, ok := value.(string); ok || value == nil {
			data[key] = base64.StdEncoding.EncodeToString([]byte(text))
			delete(plain, key)
		}
	}
	if len(plain) == 0 { // what is left is not text, and the apiserver will say so
		delete(secret, "stringData")
	}
}

func digest(value any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(value) // what was decoded from JSON always encodes
	return hex.EncodeToString(hash.Sum(nil)[:10])
}
