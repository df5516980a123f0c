// Package stack keeps what environments have in common: the platform's CRDs,
// kro definitions and singletons.
//
// Each has a record of its own, and that record, not any environment's plan, holds its desired state. So environments that
// were planned at different times never undo each other's writes.
//
// Start at [Registry.Declare], which records what a plan asks for, and [Registry.Ensure], which applies it.
package stack

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/ready"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/state/record"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/plan"
)

// sharedLabel marks the objects that environments share.
const sharedLabel = "postern.dev/shared"

// Options are what a [Registry] works with.
type Options struct {
	Module naming.Module
	// Home keeps the records.
	Home *kubeclient.Client
	// Cluster gives the client of a named cluster, and Home for "".
	Cluster func(ctx context.Context, name string) (*kubeclient.Client, error)
	Grant   apply.Grant
	// Timeout is how long after its apply a definition or singleton may take to become ready.
	Timeout time.Duration
	Now     func() time.Time
}

// A Registry holds the definitions and singletons of every cluster of a module.
type Registry struct {
	options   Options
	owner     apply.Owner
	records   *record.Store[storedObject]
	manifests *record.Chunks
}

// NewRegistry makes a registry. It does not connect.
func NewRegistry(options Options) *Registry {
	labels := options.Module.Labels()
	labels[sharedLabel] = "true"
	return &Registry{
		options:   options,
		owner:     apply.Owner{Manager: string(options.Module) + ".shared", Labels: labels},
		records:   record.NewStore(options.Home, options.Module, record.Kind[storedObject]{Name: "stack", Format: 1}),
		manifests: record.NewChunks(options.Home, options.Module, "manifest"),
	}
}

// A storedObject is the desired state of one shared object in one cluster, and the result of its last apply.
type storedObject struct {
	Cluster string `json:"cluster,omitempty"`
	// Name is a singleton's key, or a definition's Kind/name.
	Name   string    `json:"name"`
	Object apply.Ref `json:"object"`
	// Defines is set for a definition, and Fingerprint for a singleton.
	Defines     *plan.Kind      `json:"defines,omitempty"`
	Fingerprint string          `json:"fingerprint,omitempty"`
	DependsOn   []string        `json:"after,omitempty"`
	Manifest    record.ChunkRef `json:"manifest"`
	Hash        string          `json:"hash"`
	// Blueprint is the one that brought the object, where "" is the default blueprint. It is nil if that is not known.
	Blueprint *string `json:"blueprint,omitempty"`

	// AppliedHash is of the live object just after it was applied, so that drift shows.
	AppliedHash string        `json:"seal,omitempty"`
	AppliedAt   time.Time     `json:"appliedAt,omitzero"`
	Problem     apply.Problem `json:"problem,omitzero"`
	Removal     removal       `json:"removal,omitzero"`
}

// A removal is first proposed, which any provision can cancel, and then decided, which none can.
type removal struct {
	Proposal string `json:"proposal,omitempty"`
	Decided  bool   `json:"decided,omitempty"`
	// UID is of the object to delete, so that a late delete cannot take its successor.
	UID types.UID `json:"uid,omitempty"`
}

type objectRecord = record.Record[storedObject]

func recordKey(cluster, name string) string { return cluster + ":" + name }

// A Member is a definition or a singleton, with its readiness.
type Member struct {
	Name   string
	Object apply.Ref
	ready.Verdict
	// Written is true if [Registry.Ensure] has just created or changed the object.
	Written bool

	record objectRecord
	live   *unstructured.Unstructured
}

// AllReady reports whether instances can be made on top of the members.
func AllReady(members []Member) bool {
	return !slices.ContainsFunc(members, func(member Member) bool { return member.State != ready.Ready })
}

// Written names the members that have just been created or changed.
func Written(members []Member) (names []string) {
	for _, member := range members {
		if member.Written {
			names = append(names, member.Name)
		}
	}
	return names
}

// Names gives what the registry calls the shared declarations of a plan, in their order.
func Names(shared []plan.Declaration) (names []string) {
	for _, declaration := range shared {
		names = append(names, nameOf(declaration))
	}
	return names
}

func nameOf(declaration plan.Declaration) string {
	if declaration.Singleton != nil {
		return declaration.Singleton.Key
	}
	return apply.RefOf(declaration.Object()).String()
}

// A target reads and writes the shared objects of one cluster.
type target struct {
	registry *Registry
	cluster  string
	client   *kubeclient.Client
	applier  *apply.Applier
}

func (r *Registry) target(ctx context.Context, cluster string) (target, error) {
	client, err := r.options.Cluster(ctx, cluster)
	if err != nil {
		return target{}, err
	}
	return target{registry: r, cluster: cluster, client: client, applier: apply.New(client, r.owner)}, nil
}
