package capability

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/operator/binding"
)

// Containers gives a pod's init, ordinary and ephemeral containers. Editing
// them edits the spec.
func Containers(spec *corev1.PodSpec) []*corev1.Container {
	var all []*corev1.Container
	for i := range spec.InitContainers {
		all = append(all, &spec.InitContainers[i])
	}
	for i := range spec.Containers {
		all = append(all, &spec.Containers[i])
	}
	for i := range spec.EphemeralContainers {
		all = append(all, (*corev1.Container)(&spec.EphemeralContainers[i].EphemeralContainerCommon))
	}
	return all
}

// SetLabel sets a label, also on an object that has none.
func SetLabel(object metav1.Object, key, value string) {
	object.SetLabels(with(object.GetLabels(), key, value))
}

// SetAnnotation sets an annotation, also on an object that has none.
func SetAnnotation(object metav1.Object, key, value string) {
	object.SetAnnotations(with(object.GetAnnotations(), key, value))
}

// RemoveLabel removes a label if it is there.
func RemoveLabel(object metav1.Object, key string) {
	object.SetLabels(without(object.GetLabels(), key))
}

// RemoveAnnotation removes an annotation if it is there.
func RemoveAnnotation(object metav1.Object, key string) {
	object.SetAnnotations(without(object.GetAnnotations(), key))
}

func with(pairs map[string]string, key, value string) map[string]string {
	if pairs == nil {
		pairs = map[string]string{}
	}
	pairs[key] = value
	return pairs
}

func without(pairs map[string]string, key string) map[string]string {
	delete(pairs, key)
	return pairs
}

// OwnedBy gives the ownerReferences of an object that owner controls: it is
// deleted with the owner, and [Binding.Owns] can follow it.
func OwnedBy(owner metav1.Object) []metav1.OwnerReference {
	apiVersion, kind := binding.KindOf(owner).ToAPIVersionAndKind()
	return []metav1.OwnerReference{{
		APIVersion: apiVersion, Kind: kind, Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true),
	}}
}

// SanitizeName makes a DNS label of any text. Text that is one already stays as
// it is. Any other gets a hash, so that my.app and my_app stay distinct.
func SanitizeName(text string) string {
	if len(validation.IsDNS1123Label(text)) == 0 {
		return text
	}
	sum := sha256.Sum256([]byte(text))
	suffix := fmt.Sprintf("-%x", sum[:4])
	slug := strings.TrimRight(clip(naming.Slug(text), validation.DNS1123LabelMaxLength-len(suffix)), "-")
	return strings.TrimLeft(slug+suffix, "-")
}

var notInLabel = regexp.MustCompile(`[^a-z0-9-]+`)

// PeprName gives the name that sanitizeResourceName gives in Pepr 1, so that a
// ported capability finds the objects that it made before. Unlike with
// [SanitizeName], two texts can get one name, and a text can get none.
func PeprName(text string) string {
	// JavaScript keeps the dot of İ as a character of its own, where Go drops it.
	lower := strings.ToLower(strings.ReplaceAll(text, "İ", "i\u0307"))
	return strings.Trim(clip(notInLabel.ReplaceAllString(lower, "-"), validation.DNS1123LabelMaxLength), "-")
}
