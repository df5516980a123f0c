package preview

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/config/memory"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/state/record"
	"postern.dev/postern/kubeclient"
)

// A store keeps the records and plans of environments, as Secrets in the home cluster.
type store struct {
	records   *record.Store[storedEnv]
	plans     *record.Chunks
	locks     *record.Locks
	teardowns *record.Store[teardown]
	now       func() time.Time
	auditLog  *slog.Logger
}

func newStore(home *kubeclient.Client, module naming.Module, now func() time.Time) *store {
	kind := record.Kind[storedEnv]{Name: "environment", Format: recordFormat, Index: storedEnv.index, Valid: storedEnv.valid}
	return &store{
		records:   record.NewStore(home, module, kind),
		plans:     record.NewChunks(home, module, "plan"),
		locks:     record.NewLocks(home, module),
		teardowns: record.NewStore(home, module, record.Kind[teardown]{Name: "teardown", Format: 1}),
		now:       now,
	}
}

// index gives the fields that a listing can filter on. Forges ignore a repository's case.
func (e storedEnv) index() map[string]string {
	return map[string]string{"blueprint": e.Blueprint, "repo": strings.ToLower(e.Repo), "live": strconv.FormatBool(!e.deleted())}
}

func (q Query) where() map[string]string {
	where := storedEnv{Blueprint: q.Blueprint, Repo: q.Repo}.index()
	maps.DeleteFunc(where, func(_, value string) bool { return value == "" })
	if !q.Live {
		delete(where, "live")
	}
	return where
}

func (s *store) list(ctx context.Context, query Query) (record.Page[storedEnv], error) {
	return s.records.List(ctx, record.Query{Where: query.where(), Limit: query.Limit, Continue: query.Continue})
}

// get reads the record of an id that a caller gave. It need not exist, but if it does, the caller must reach its repository.
func (s *store) get(ctx context.Context, id string) (envRecord, error) {
	if len(validation.IsDNS1123Label(id)) > 0 {
		return envRecord{}, fault.Invalid.Errorf("%.80q is not an environment's id, which looks like shop-12-5f3a9c", id)
	}
	rec, err := s.records.Get(ctx, id)
	if err == nil {
		err = checkReach(ctx, rec)
	}
	if err != nil {
		return envRecord{}, err
	}
	return rec, nil
}

// find reads a record that must exist.
func (s *store) find(ctx context.Context, id string) (envRecord, error) {
	rec, err := s.get(ctx, id)
	if err == nil && !rec.Exists() {
		err = fault.NotFound.Errorf("there is no environment %s%s", id, hintForNumber(id))
	}
	return rec, err
}

// hintForNumber helps someone who gave a pull request's number for an id.
func hintForNumber(id string) string {
	if _, err := strconv.Atoi(id); err != nil {
		return ""
	}
	return "; give its id, which is in the pull request's comment and in the list that 'postern status' prints"
}

// update is [record.Store.Update] without the first read, for a caller that has just read the record.
// change must not edit the record's maps and slices in place.
func (s *store) update(ctx context.Context, known envRecord, change func(*envRecord) error) (envRecord, error) {
	var before HistoryEntry
	stored, err := s.write(ctx, known, func(rec *envRecord) error {
		before = rec.Value.lastEntry()
		return change(rec)
	})
	if err == nil {
		s.audit(ctx, stored, before)
	}
	return stored, err
}

func (s *store) write(ctx context.Context, known envRecord, change func(*envRecord) error) (envRecord, error) {
	edited := known
	err := change(&edited)
	if errors.Is(err, record.ErrUnchanged) {
		return known, nil
	}
	if err != nil {
		return envRecord{}, err
	}

	stored, err := s.records.Put(ctx, edited)
	if errors.Is(err, record.ErrStale) {
		return s.records.Update(ctx, known.Key, change)
	}
	return stored, err
}

// A deletionCause is why an environment is torn down.
type deletionCause int

const (
	onRequest deletionCause = iota
	onExpiry
)

// markDeleted makes deletion the desired state. An expiry is called off if the environment has been extended meanwhile.
func (s *store) markDeleted(ctx context.Context, known envRecord, cause deletionCause) (envRecord, error) {
	var obsolete record.ChunkRef
	stored, err := s.update(ctx, known, func(rec *envRecord) error {
		env := &rec.Value
		if !isLive(*rec) || env.hasRun(commandKey(ctx)) || (cause == onExpiry && !env.dueToExpire(s.now())) {
			return record.ErrUnchanged
		}
		obsolete, env.Plan = env.Plan, record.ChunkRef{}
		env.DeletedAt = s.now()
		env.Expired = cause == onExpiry
		env.Problem = apply.Problem{}
		env.Overrides = overrides{}
		if env.Expired {
			env.addHistory(caller.With(ctx, caller.Postern), s.now(), ActionExpire, "")
		} else {
			env.addHistory(ctx, s.now(), ActionTeardown, "")
		}
		return nil
	})
	if err == nil && stored.Value.Plan != obsolete {
		s.plans.Discard(ctx, obsolete)
	}
	return stored, err
}

// loadPlan reads the plan that a record names.
func (s *store) loadPlan(ctx context.Context, env storedEnv) (*storedPlan, error) {
	data, err := s.plans.Get(ctx, env.Plan)
	if err != nil && !errors.Is(err, record.ErrChunksLost) {
		return nil, fmt.Errorf("the plan: %w", err)
	}
	if err := memory.Reserve(ctx, document.MemoryFor(data)/2); err != nil { // It has no lines to remember.
		return nil, err
	}
	var stored storedPlan
	if err != nil || record.DecodeChunk(data, &stored) != nil || len(stored.Manifests) != len(env.Items) {
		return nil, fault.Conflict.Errorf("the recorded plan cannot be read, so provision it again: %w", record.ErrChunksLost)
	}
	return &stored, nil
}
