package preview

import (
	"slices"
	"time"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/inspect"
	"postern.dev/postern/internal/kube/ready"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/state/record"
)

// recordFormat covers the record and the plan that it names. Raise it for any change that an older Postern would lose or misread.
const recordFormat = 1

// An envRecord is an environment as it was read from its Secret. Its Key is the environment's id.
type envRecord = record.Record[storedEnv]

// A storedEnv is an environment's desired state, and how much of it has been applied. That is enough to report on the
// environment, check it for drift and delete it; only an apply needs the manifests, which are in the [storedPlan].
type storedEnv struct {
	Blueprint string `json:"blueprint,omitempty"`
	Repo      string `json:"repo,omitempty"`
	PR        int    `json:"pr,omitempty"`
	Key       string `json:"key,omitempty"`
	Cluster   string `json:"cluster,omitempty"`

	// UID is new each time the environment is created, as after a teardown. A namespace made for another UID is deleted, not reused.
	UID string `json:"life"`
	// Generation goes up with each push, that is, each change of plan.
	Generation int       `json:"push"`
	CreatedAt  time.Time `json:"createdAt"`
	PushedAt   time.Time `json:"pushedAt"`
	ExpiresAt  time.Time `json:"expiresAt,omitzero"`
	// DeletedAt is when the teardown was asked for, like an object's deletionTimestamp.
	DeletedAt time.Time `json:"deletedAt,omitzero"`
	Expired   bool      `json:"expired,omitempty"`

	Sleep   sleepState `json:"sleep,omitzero"`
	Linking linking    `json:"linking,omitzero"`

	Plan record.ChunkRef `json:"plan,omitzero"`
	inventory
	summary
	// Types holds every kind that any plan has had, under any UID: a process that was frozen may still write one of them.
	Types []apply.Type `json:"types,omitempty"`
	// Problem is what stopped the last reconcile, unless it was about one item.
	Problem apply.Problem `json:"problem,omitzero"`

	Overrides overrides `json:"overrides,omitzero"`
	// Sent is nil in a record that an older Postern wrote last.
	Sent    *sentRequest   `json:"sent,omitempty"`
	History []HistoryEntry `json:"history,omitempty"`
}

// An inventory is a plan without its manifests. Both the record and the stored plan hold it.
type inventory struct {
	Namespace   string            `json:"namespace"`
	Labels      map[string]string `json:"namespaceLabels,omitempty"`
	Annotations map[string]string `json:"namespaceAnnotations,omitempty"`
	Vars        map[string]string `json:"vars,omitempty"`
	Links       map[string]Link   `json:"links,omitempty"`
	// Secrets holds every value of {{ postern.secret.NAME }} that any push has used.
	Secrets blueprint.Secrets `json:"secrets,omitempty"`
	URL     ready.URLRule     `json:"url,omitzero"`
	Grace   ready.Grace       `json:"grace,omitzero"`
	// Children says where kro may put things besides the namespace.
	Children inspect.Scope `json:"children,omitzero"`
	// Shared names the stack's definitions and singletons, each after those it depends on.
	Shared []string `json:"shared,omitempty"`
	Items  []item   `json:"items,omitempty"`
}

// An item is one object of the inventory.
type item struct {
	apply.Ref
	// DependsOn holds the indexes of the items that must be ready first. They all come earlier.
	DependsOn []int `json:"after,omitempty"`
	// Follows holds those that must be written first, but need not be ready.
	Follows []int `json:"follows,omitempty"`
	Hook    hook  `json:"hook,omitzero"`
	// NeedsStack marks an instance of a shared definition.
	NeedsStack bool `json:"needsStack,omitempty"`
	// Copied marks a Secret that comes from Postern's namespace and not from the plan.
	Copied bool `json:"copied,omitempty"`
	itemStatus
}

// An itemStatus is the part of an item that a reconcile updates.
type itemStatus struct {
	// Hash is of the manifest. AppliedHash is of the object just after it was applied, so that drift shows.
	Hash        string `json:"hash,omitempty"`
	AppliedHash string `json:"seal,omitempty"`
	// AppliedAt is zero until a reconcile of this generation has applied the item, or found it up to date.
	AppliedAt time.Time     `json:"appliedAt,omitzero"`
	Problem   apply.Problem `json:"problem,omitzero"`
	// RestartedFor names the last change of a ConfigMap or a Secret that the item's pods read.
	RestartedFor string `json:"restartedFor,omitempty"`
	// RollingOut is true of a [rollout] from a write until its old pods have gone.
	RollingOut bool `json:"rollingOut,omitempty"`
	hookStatus
}

func (s itemStatus) pending() bool { return s.AppliedAt.IsZero() }

func isLive(rec envRecord) bool { return rec.Exists() && !rec.Value.deleted() }

// sameDesiredState reports whether latest still asks for what was read earlier. Status and expiry may differ.
func sameDesiredState(latest, earlier envRecord) bool {
	a, b := latest.Value, earlier.Value
	return latest.Exists() && a.UID == b.UID && a.Generation == b.Generation && a.deleted() == b.deleted() &&
		a.Sleep.Revision == b.Sleep.Revision
}

func (e storedEnv) deleted() bool { return !e.DeletedAt.IsZero() }

func (e storedEnv) dueToExpire(now time.Time) bool {
	return !e.deleted() && !e.ExpiresAt.IsZero() && !now.Before(e.ExpiresAt)
}

// anyApplied reports whether any item of this generation has been applied.
func (e storedEnv) anyApplied() bool {
	return slices.ContainsFunc(e.Items, func(it item) bool { return !it.pending() })
}

// fullyApplied reports whether the last reconcile left nothing undone.
func (e storedEnv) fullyApplied() bool {
	undone := func(it item) bool {
		return it.pending() || it.Problem != apply.Problem{} || it.unfinished() || it.RollingOut
	}
	return e.Problem == apply.Problem{} && !slices.ContainsFunc(e.Items, undone)
}

// valid rejects a record that was damaged by hand. An emptied one would otherwise have every object pruned.
func (e storedEnv) valid() bool {
	for index, it := range e.Items {
		if slices.ContainsFunc(slices.Concat(it.DependsOn, it.Follows), func(other int) bool { return other < 0 || other >= index }) {
			return false
		}
	}
	return e.UID != "" && e.Namespace != ""
}

// setPlan starts a new generation. Applied hashes carry over, so that an object that has not changed is not applied again.
func (e *storedEnv) setPlan(next inventory, chunks record.ChunkRef, now time.Time) {
	statuses := make(map[apply.Key]itemStatus, len(e.Items))
	for _, it := range e.Items {
		if !it.isHook() {
			statuses[it.Key()] = it.itemStatus
		}
	}
	next.Items = slices.Clone(next.Items)
	for index := range next.Items {
		it := &next.Items[index]
		if it.isHook() {
			it.hookStatus = e.nextHookStatus(*it, next.Vars)
			continue
		}
		last := statuses[it.Key()]
		it.AppliedHash, it.RestartedFor, it.RollingOut = last.AppliedHash, last.RestartedFor, last.RollingOut
	}

	e.inventory, e.Plan = next, chunks
	e.Types = typesOf(next.Items, e.Types)
	e.Problem = apply.Problem{}
	e.Generation++
	e.PushedAt = now
}

// everyKind selects all kinds that the environment has ever had. A former kind that Postern may not list is skipped:
// Postern cannot have written it, so it must hold up neither a later push nor a teardown.
func (e storedEnv) everyKind(namespace string) apply.ObserveOptions {
	isFormer := func(t apply.Type) bool {
		return e.deleted() || !slices.ContainsFunc(e.Items, func(it item) bool { return it.Type == t })
	}
	return apply.ObserveOptions{Namespace: namespace, Types: e.Types, Optional: isFormer}
}

// typesOf lists the kinds of the items and then the other known ones, each once.
func typesOf(items []item, known []apply.Type) (types []apply.Type) {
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

func expiry(now time.Time, lifetime time.Duration) time.Time {
	return now.Add(lifetime).Truncate(time.Second)
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }
