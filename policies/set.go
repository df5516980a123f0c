package policies

import (
	"context"
	"strings"
	"time"

	"postern.dev/postern/internal/document"
)

// A Set is compiled policies. It never changes; a reload makes a new one.
type Set struct {
	// Revision is a digest of every source's content.
	Revision string
	// Policies are in the order in which they run: by dialect, then by name.
	Policies   []*Policy
	Exceptions []Exception
	// DialectExceptions are only shown. They are in a dialect's own form, which its programs apply, and they never expire.
	DialectExceptions []Exception
	Notices           Notices
	// Used are those of [Content.Others] that a policy depends on. A bundle is built with them, and without the rest.
	Used []document.Document
	// ReadOnly is set if the status of the policies' objects is another tool's to write.
	ReadOnly bool
}

// A Dialect is one way to write policies.
type Dialect struct {
	// Reads, if set, reports whether a YAML or JSON document is the dialect's to compile or to refuse.
	Reads func(document.Document) bool
	// Compile gets only the documents that Reads chose. Its errors name a file and a line.
	Compile func(Content, Settings) (Set, error)
}

// Group gives a document's API group, also if its version was forgotten.
func Group(doc document.Document) string {
	group, _, _ := strings.Cut(doc.Object().GetAPIVersion(), "/")
	return group
}

// Content is what the policy sources hold, all together.
type Content struct {
	Documents []document.Document
	// Others are the Kubernetes objects that no dialect reads, such as a policy's parameters. They must not be edited.
	Others  []document.Document
	Modules []Module
	// Data is the tree that the data files make up, as in OPA.
	Data map[string]any
	// HasTemplate, if set, reports whether a ConstraintTemplate embeds a Rego package, so that a file of it is only its source.
	HasTemplate func(pkg string) bool
	// Stored has the File of each document that is an object of the cluster, and Confined of each that reaches only its own namespace.
	Stored, Confined map[string]bool
}

// A Module is a Rego file.
type Module struct {
	// File is the name to show, and Path is the one within its source.
	File, Path string
	Text       string
	// Version is Rego's, 0 or 1, if the source's manifest states one.
	Version *int
	// Roots, if the manifest has them, are the paths under data that the module's package must lie in.
	Roots []string
}

// Settings are what the operator has chosen for every policy of a set. The zero value has the defaults.
type Settings struct {
	Limits
	// InputShape, if set, is that of every Rego package that does not state its own or read input.request.
	InputShape InputShape
	// NoShortcuts has every result evaluated anew, on the whole input.
	NoShortcuts bool
	// SelfCheck may be nil. It must not be shared between sets.
	SelfCheck *SelfCheck
	// CompileCache may be nil. NoShortcuts leaves it unused.
	CompileCache *CompileCache
	// Capabilities name the policies written in Go, which run beside the set and which its exceptions may name.
	Capabilities []string
	// ConstraintOperations, if set, are what the constraints of a template that lists no operations judge.
	ConstraintOperations []string
	// PreferCEL runs the CEL of a ConstraintTemplate that also has Rego.
	PreferCEL    bool
	ExternalData ExternalData
	// ImageMetadata answers Kyverno's image.GetMetadata. It is nil if no registry may be called.
	ImageMetadata func(ctx context.Context, image string) (map[string]any, error)
}

// An InputShape is what a Rego package gets as its input. Unless it is set, it is told from what the package reads.
type InputShape string

// The shapes: an AdmissionReview, as in OPA, the object alone, as in conftest, or all objects at once, as in conftest --combine.
// Only a check can give the last.
const (
	ReviewInput   InputShape = "review"
	ObjectInput   InputShape = "object"
	CombinedInput InputShape = "combined"
)

// The default limits on one evaluation of one policy.
const (
	DefaultTimeout = 3 * time.Second
	DefaultMemory  = 256 << 20
)

// Limits bound one evaluation of one policy.
type Limits struct {
	Timeout time.Duration
	// Memory is how many bytes the heap may grow by while the policy runs.
	Memory uint64
}
