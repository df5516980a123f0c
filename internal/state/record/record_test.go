package record_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/internal/state/record"
	"postern.dev/postern/kubeclient"
)

func newRecords[T any](t *testing.T) (*record.Store[T], kubeclient.Collection[*corev1.Secret]) {
	t.Helper()
	t.Parallel()
	cluster := sandboxtest.Shared(t)
	name := cluster.Module(t)
	secrets := kubeclient.For[*corev1.Secret](cluster.Client, kubeclient.Secrets).In(name.SystemNamespace())
	return record.NewStore(cluster.Client, name, record.Kind[T]{Name: "note", Format: 1}), secrets
}

func putRecord[T any](t *testing.T, records *record.Store[T], record record.Record[T]) record.Record[T] {
	t.Helper()
	stored, err := records.Put(t.Context(), record)
	if err != nil {
		t.Fatal(err)
	}
	return stored
}

func TestRecordsTakeAnyKey(t *testing.T) {
	records, _ := newRecords[string](t)
	keys := []string{"plain", "Plain", "", "https://example.com/a-b", "../x", strings.Repeat("é", 400)}
	for _, key := range keys {
		putRecord(t, records, record.Record[string]{Key: key, Value: "of " + key})
	}
	page, err := records.List(t.Context(), record.Query{})
	if err != nil || len(page.Records) != len(keys) {
		t.Fatalf("listed %d records: %v", len(page.Records), err)
	}
	for _, listed := range page.Records {
		if got, err := records.Get(t.Context(), listed.Key); err != nil || got != listed || got.Value != "of "+got.Key {
			t.Errorf("listed %+v, and got %+v: %v", listed, got, err)
		}
	}
}

func TestRecordsRefuseEveryStaleWrite(t *testing.T) {
	records, _ := newRecords[string](t)
	first := putRecord(t, records, record.Record[string]{Key: "a", Value: "A"})
	second := putRecord(t, records, record.Record[string]{Key: "a", Value: "B", Version: first.Version})
	expectStale := func(what string, err error) {
		t.Helper()
		if !errors.Is(err, record.ErrStale) {
			t.Errorf("%s gave %v", what, err)
		}
	}
	_, err := records.Put(t.Context(), record.Record[string]{Key: "a"})
	expectStale("a second create", err)
	_, err = records.Put(t.Context(), first)
	expectStale("an old version's write", err)
	expectStale("an old version's delete", records.Delete(t.Context(), first))
	if err := errors.Join(records.Delete(t.Context(), second), records.Delete(t.Context(), second)); err != nil {
		t.Error(err)
	}
	_, err = records.Put(t.Context(), second)
	expectStale("a write after the delete", err)
	_, err = records.Put(t.Context(), record.Record[string]{Key: "a", Value: strings.Repeat("x", 1<<20)})
	if fault.KindOf(err) != fault.TooLarge {
		t.Errorf("a huge record gave %v", err)
	}
}

func TestRecordUpdatesLoseNoWrite(t *testing.T) {
	records, _ := newRecords[int](t)
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			if _, err := records.Update(t.Context(), "count", func(r *record.Record[int]) error { r.Value++; return nil }); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if got, err := records.Get(t.Context(), "count"); err != nil || got.Value != 8 {
		t.Errorf("the count is %d: %v", got.Value, err)
	}
}

func TestUnreadableRecordsAreNamedAndNeverOverwritten(t *testing.T) {
	records, secrets := newRecords[int](t)
	for key, patch := range map[string]string{
		"newer":   `{"metadata": {"annotations": {"postern.dev/format": "2"}}}`,
		"damaged": `{"stringData": {"record.json": "hunter2"}}`,
	} {
		putRecord(t, records, record.Record[int]{Key: key})
		if _, err := secrets.Patch(t.Context(), "note."+key, types.MergePatchType, []byte(patch)); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := secrets.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "note.theirs"}}); err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]string{"newer": "has format 2", "damaged": "is damaged", "theirs": "not made by Postern"} {
		_, err := records.Update(t.Context(), key, func(*record.Record[int]) error { return nil })
		_, unreadable := errors.AsType[*record.UnreadableError](err)
		if !unreadable || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v, want %q", key, err, want)
		}
	}
}

func TestALockExcludesOthersUntilItIsReleasedOrRunsOut(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.Shared(t)
	locks := record.NewLocks(cluster.Client, cluster.Module(t))
	nothing := func(context.Context) error { return nil }
	err := locks.Try(t.Context(), "a", time.Hour, func(ctx context.Context) error {
		if err := locks.Try(ctx, "a", time.Hour, nothing); !errors.Is(err, record.ErrLocked) {
			t.Errorf("a second holder got %v", err)
		}
		return locks.Try(ctx, "b", time.Hour, nothing)
	})
	if err != nil {
		t.Fatal(err)
	}
	err = locks.Try(t.Context(), "a", 100*time.Millisecond, func(stuck context.Context) error {
		return locks.Hold(t.Context(), "a", time.Hour, func(context.Context) error { return stuck.Err() })
	})
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the lock passed on while the first holder's context had %v", err)
	}
}
