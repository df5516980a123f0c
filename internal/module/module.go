// Package module names what belongs to one install of Postern, so that several
// can share a cluster and a Redis.
package module

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	// Default is the name of an install that was given none.
	Default Name = "postern"
	// Label holds the module's name on everything that it creates.
	Label = "postern.dev/module"

	// This leaves room in a 63-character name for suffixes such as "-provisioner".
	maxNameLength = 40
)

// A Name scopes namespaces, webhooks, RBAC, ownership and Redis keys.
type Name string

// Validate checks that the name can begin a namespace's or a Service's.
func (n Name) Validate() error {
	if len(n) > maxNameLength || len(validation.IsDNS1035Label(string(n))) > 0 {
		return fmt.Errorf("%q must be at most %d lower-case letters, digits and hyphens, starting with a letter", n, maxNameLength)
	}
	if n == "kube" || strings.HasPrefix(string(n), "kube-") {
		return fmt.Errorf("%q would claim namespaces that Kubernetes reserves", n)
	}
	return nil
}

// SystemNamespace holds the module's records and, when it is installed, its pods.
func (n Name) SystemNamespace() string { return string(n) + "-system" }

// StoreNamespace holds the capabilities' store, the only place where admission writes.
func (n Name) StoreNamespace() string { return string(n) + "-store" }

// RegistryNamespace holds the singletons that environments share.
func (n Name) RegistryNamespace() string { return string(n) + "-registry" }

// Labels gives a new map that marks an object as the module's.
func (n Name) Labels() map[string]string { return map[string]string{Label: string(n)} }

// Selector selects what Labels marks.
func (n Name) Selector() string { return Label + "=" + string(n) }

// Owns reports whether the object carries the module's mark.
func (n Name) Owns(object metav1.Object) bool { return object.GetLabels()[Label] == string(n) }
