// Package naming makes the names that Postern gives to objects. A [Module] scopes
// what belongs to one install, so that several can share a cluster and a Redis.
// [Slug] and [UniqueSlug] make DNS labels of any text.
package naming

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	// DefaultModule is the name of an install that was given none.
	DefaultModule Module = "postern"
	// ModuleLabel holds the module's name on everything that it creates.
	ModuleLabel = "postern.dev/module"

	// This leaves room in a 63-character name for suffixes such as "-provisioner".
	maxNameLength = 40
)

// A Module is the name of one install. It scopes namespaces, webhooks, RBAC, ownership and Redis keys.
type Module string

// Validate checks that the name can begin a namespace's or a Service's.
func (m Module) Validate() error {
	if len(m) > maxNameLength || len(validation.IsDNS1035Label(string(m))) > 0 {
		return fmt.Errorf("%q must be at most %d lower-case letters, digits and hyphens, starting with a letter", m, maxNameLength)
	}
	if m == "kube" || strings.HasPrefix(string(m), "kube-") {
		return fmt.Errorf("%q would claim namespaces that Kubernetes reserves", m)
	}
	return nil
}

// SystemNamespace holds the module's records and, when it is installed, its pods.
func (m Module) SystemNamespace() string { return string(m) + "-system" }

// StoreNamespace holds the capabilities' store, the only place where admission writes.
func (m Module) StoreNamespace() string { return string(m) + "-store" }

// RegistryNamespace holds the singletons that environments share.
func (m Module) RegistryNamespace() string { return string(m) + "-registry" }

// OwnNamespaces lists the three namespaces that hold the module's own data.
func (m Module) OwnNamespaces() []string {
	return []string{m.SystemNamespace(), m.StoreNamespace(), m.RegistryNamespace()}
}

// Labels gives a new map that marks an object as the module's.
func (m Module) Labels() map[string]string { return map[string]string{ModuleLabel: string(m)} }

// Selector selects what Labels marks.
func (m Module) Selector() string { return ModuleLabel + "=" + string(m) }

// Owns reports whether the object carries the module's mark.
func (m Module) Owns(object metav1.Object) bool { return object.GetLabels()[ModuleLabel] == string(m) }
