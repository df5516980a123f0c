package preview

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/ready"
	"postern.dev/postern/internal/state/record"
)

// recordFormat covers the record and the plan that it names. Raise it for any
// change that an older Postern would lose or misread.
const recordFormat = 1

// An environment is an environment's wish and how far it has been met. It holds
// enough to report on the environment, check it for drift and remove it; only
// a write needs the plan.
type environment struct {
	Blueprint string `json:"blueprint,omitempty"`
	Repo      string `json:"repo,omitempty"`
	PR        int    `json:"pr,omitempty"`
	Key       string `json:"key,omitempty"`
	Cluster   string `json:"cluster,omitempty"`

	// Life is new for each start from nothing. A namespace from another life is removed, not reused.
	Life string `json:"life"`
	// Push counts the plans of this life.
	Push      int       `json:"push"`
	CreatedAt time.Time `json:"createdAt"`
	PushedAt  time.Time `json:"pushedAt"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	// DeletedAt is set once the wish is for the environment to be gone.
	DeletedAt time.Time `json:"deletedAt,omitzero"`
	Expired   bool      `json:"expired,omitempty"`

	Plan record.ChunkRef `json:"plan,omitzero"`
	outline
	// Types holds every kind that any plan has had, of any life: a process that
	// wakes late may still write an object of one of them.
	Types []apply.Type `json:"types,omitempty"`
	// Problem is what stopped the last pass, unless it was about one item.
	Problem apply.Problem `json:"problem,omitzero"`
}

// An outline is the part of a plan that the record repeats.
type outline struct {
	Namespace   string            `json:"namespace"`
	Labels      map[string]string `json:"namespaceLabels,omitempty"`
	Annotations map[string]string `json:"namespaceAnnotations,omitempty"`
	Vars        map[string]string `json:"vars,omitempty"`
	URL         ready.URLRule     `json:"url,omitzero"`
	Grace       ready.Grace       `json:"grace,omitzero"`
	// Shared names the stack's definitions and singletons, each after those it depends on.
	Shared []string `json:"shared,omitempty"`
	Items  []item   `json:"items,omitempty"`
}

// An item is one object of the inventory.
type item struct {
	apply.Ref
	// After holds the positions of the items that must be ready first. They all come earlier.
	After []int `json:"after,omitempty"`
	// NeedsStack marks an instance of a shared definition.
	NeedsStack bool `json:"needsStack,omitempty"`
	// Copied marks a Secret that comes from Postern's namespace and not from the plan.
	Copied bool `json:"copied,omitempty"`
	progress
}

// progress is what passes learn of an item.
type progress struct {
	Hash string `json:"hash,omitempty"`
	Seal string `json:"seal,omitempty"`
	// AppliedAt is zero until a pass has reached the item in this push.
	AppliedAt time.Time     `json:"appliedAt,omitzero"`
	Problem   apply.Problem `json:"problem,omitzero"`
}

func (p progress) pending() bool { return p.AppliedAt.IsZero() }

type entry = record.Record[environment]

func (r environment) deleted() bool { return !r.DeletedAt.IsZero() }

func isLive(e entry) bool { return e.Exists() && !e.Value.deleted() }

func (r environment) dueAt(now time.Time) bool {
	return !r.deleted() && !r.ExpiresAt.IsZero() && !now.Before(r.ExpiresAt)
}

// sameWish is true of two records that differ at most in progress and expiry.
func (r environment) sameWish(other environment) bool {
	return r.Life == other.Life && r.Push == other.Push && r.deleted() == other.deleted()
}

// begun reports whether a pass has reached any item in this push.
func (r environment) begun() bool {
	return slices.ContainsFunc(r.Items, func(it item) bool { return !it.pending() })
}

// settled reports whether the last pass left nothing undone.
func (r environment) settled() bool {
	return r.Problem == apply.Problem{} &&
		!slices.ContainsFunc(r.Items, func(it item) bool { return it.pending() || it.Problem != apply.Problem{} })
}

// sound keeps a record that was edited by hand from reading as a wish for nothing.
func (r environment) sound() bool {
	for index, it := range r.Items {
		if slices.ContainsFunc(it.After, func(gate int) bool { return gate < 0 || gate >= index }) {
			return false
		}
	}
	return r.Life != "" && r.Namespace != ""
}

func (r environment) index() map[string]string {
	return map[string]string{"blueprint": r.Blueprint, "repo": foldRepo(r.Repo), "live": strconv.FormatBool(!r.deleted())}
}

// survey covers every kind that the environment has had. One that Postern may
// not list it cannot have written, so that holds up neither a later push nor a teardown.
func (r environment) survey() apply.ObserveOptions {
	return apply.ObserveOptions{Types: r.Types, Optional: func(t apply.Type) bool {
		return r.deleted() || !slices.ContainsFunc(r.Items, func(it item) bool { return it.Type == t })
	}}
}

// typesOf lists the kinds of the items and then the other known ones, each once.
func typesOf(items []item, known []apply.Type) []apply.Type {
	var types []apply.Type
	add := func(t apply.Type) {
		if !slices.ContainsFunc(types, func(other apply.Type) bool { return other.Kind == t.Kind && other.GroupKind() == t.GroupKind() }) {
			types = append(types, t)
		}
	}
	for _, it := range items {
		add(it.Type)
	}
	for _, t := range known {
		add(t)
	}
	return types
}

func checkID(id string) error {
	if len(validation.IsDNS1123Label(id)) > 0 {
		return fault.Invalid.Errorf("%.80q is not an environment's id, which looks like shop-12-5f3a9c", id)
	}
	return nil
}

// find reads a record that must be there.
func (m *Manager) find(ctx context.Context, id string) (entry, error) {
	if err := checkID(id); err != nil {
		return entry{}, err
	}
	found, err := m.records.Get(ctx, id)
	if err == nil && !found.Exists() {
		err = fault.NotFound.Errorf("there is no environment %s", id)
	}
	return found, err
}

// amend is [store.Records.Update] for a caller that has just read the record.
// change must not edit the record's maps and slices in place.
func (m *Manager) amend(ctx context.Context, known entry, change func(*entry) error) (entry, error) {
	edited := known
	if err := change(&edited); errors.Is(err, record.ErrUnchanged) {
		return known, nil
	} else if err != nil {
		return entry{}, err
	}
	if stored, err := m.records.Put(ctx, edited); !errors.Is(err, record.ErrStale) {
		return stored, err
	}
	return m.records.Update(ctx, known.Key, change)
}
