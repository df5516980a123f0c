// Package plan turns an application's objects into the ordered declarations of
// one environment. It is pure: it reads no file and no cluster, changes none of
// its input, and gives the same plan for the same input.
//
// Start at [New], which lists the steps.
package plan

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// MaxObjects is the most objects that one plan takes.
const MaxObjects = 2000

// An Object is a Kubernetes object as its author wrote it.
type Object struct {
	// Content holds JSON values, with whole numbers as int64.
	Content map[string]any
	Origin  Origin
	// Chart names the Helm chart that rendered the object, if one did. Hooks
	// are ordered against the objects of the same chart.
	Chart string
	// Warning is what deserves a second look in how it was written, if anything does.
	Warning string
}

// An Origin is where an object was written.
type Origin struct {
	File string `json:"file"`
	Line int    `json:"line,omitempty"`
	// FieldLine, if set, finds the line of a path such as spec.ports[0].name.
	FieldLine func(field string) int `json:"-"`
}

// At is the origin of one field of the object, as nearly as it is known.
func (o Origin) At(field string) Origin {
	if o.FieldLine == nil || field == "" {
		return o
	}
	return Origin{File: o.File, Line: o.FieldLine(field)}
}

// String is "file:line", or the file alone if the line is not known.
func (o Origin) String() string {
	if o.Line == 0 {
		return o.File
	}
	return fmt.Sprintf("%s:%d", o.File, o.Line)
}

// A Plan is everything that an environment consists of. In each list, a
// declaration comes after those that it depends on.
type Plan struct {
	// Shared is what environments have in common. It is applied first.
	Shared    []Declaration
	Namespace Declaration
	Objects   []Declaration
	// CopiedSecrets names Secrets that the namespace gets from elsewhere. A
	// plan never holds their content.
	CopiedSecrets []string
	// Host is the environment's host name, if the options gave a template.
	Host string
	// Changes is how the declarations differ from what was written, apart from
	// variables, added labels, and the namespace of objects that named none.
	Changes []Change
	// Warnings is what deserves a second look: the changes that take something
	// away, and signs that the environment will not run what was meant.
	Warnings []Change
}

// A Declaration is one object to apply.
type Declaration struct {
	// ID is Kind/name, or Kind.group/name where two groups' kinds would clash.
	// The ID of a shared declaration starts with "shared:". That of a hook
	// whose name another declaration has too ends in @ and its event.
	ID string `json:"id"`
	// DependsOn lists the IDs that must be ready before this is applied.
	DependsOn []string `json:"dependsOn"`
	// Follows lists the IDs that must be applied before this is, but need not be ready.
	Follows []string `json:"follows,omitempty"`
	Hook    *Hook    `json:"hook,omitempty"`
	// Props is the object.
	Props map[string]any `json:"props"`
	// Defines is the kind that a CRD or a kro definition adds to the cluster.
	Defines *Kind `json:"defines,omitempty"`
	// Singleton is set on every shared object that is not a definition.
	Singleton *Singleton `json:"singleton,omitempty"`
	// Redacted is true of a Secret whose values Plan.Redacted has hidden.
	Redacted bool   `json:"redacted,omitempty"`
	Origin   Origin `json:"-"`
}

// Object views Props as an object, without copying it.
func (d Declaration) Object() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: d.Props}
}

// A Kind is a type of object at one version.
type Kind struct {
	Group   string `json:"group"`
	Version string `json:"version"`
	Kind    string `json:"kind"`
}

// GroupVersionKind is the kind in apimachinery's terms.
func (k Kind) GroupVersionKind() schema.GroupVersionKind { return schema.GroupVersionKind(k) }

// A Singleton identifies an object of which a cluster has only one.
type Singleton struct {
	Key string `json:"key"`
	// Fingerprint changes with the object's kind, name and content, but not
	// with its labels, annotations or the order of its keys.
	Fingerprint string `json:"fingerprint,omitempty"`
}

// A Change is one thing that planning did to an object.
type Change struct {
	Object  string `json:"object"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

// String is one line for people to read.
func (c Change) String() string {
	if c.Field == "" {
		return c.Object + ": " + c.Message
	}
	return c.Object + ": " + c.Field + ": " + c.Message
}

// All returns every declaration, in an order in which they can be applied.
func (p *Plan) All() []Declaration {
	return slices.Concat(p.Shared, []Declaration{p.Namespace}, p.Objects)
}
