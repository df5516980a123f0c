package cache

import (
	"bytes"
	"context"
	"log/slog"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/prometheus/client_golang/prometheus/testutil"
)

// These tests cover the logic on miniredis. Faults of a real Redis are in tests/store.

func open(t *testing.T, opts Options) *Cache {
	t.Helper()
	c, err := Open(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func TestNoURLGivesACacheThatAlwaysMisses(t *testing.T) {
	c := open(t, Options{})
	c.Set(t.Context(), "a:k", []byte("v"), time.Minute)
	c.Put(t.Context(), "a:k", Entry{Version: 1, AsOf: time.Now()}, time.Minute)
	if _, ok := c.Get(t.Context(), "a:k"); ok {
		t.Error("a nil cache had a hit")
	}
	if err := c.Ping(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestPlainEntriesAreScopedByModuleAndCounted(t *testing.T) {
	url := "redis://" + miniredis.RunT(t).Addr()
	ours, theirs := open(t, Options{URL: url, Module: "a"}), open(t, Options{URL: url, Module: "b"})

	ours.Set(t.Context(), "status:k", []byte("\x00binary"), time.Minute)
	if got, _ := ours.Get(t.Context(), "status:k"); string(got) != "\x00binary" {
		t.Errorf("Get = %q", got)
	}
	if _, ok := theirs.Get(t.Context(), "status:k"); ok {
		t.Error("another module read the entry")
	}
	if _, ok := ours.Get(t.Context(), "status:other"); ok {
		t.Error("an entry that was never set was read")
	}
	for _, result := range []string{"hit", "miss"} {
		if got := testutil.ToFloat64(ours.reads.WithLabelValues("status", result)); got != 1 {
			t.Errorf("%s count = %v, want 1", result, got)
		}
	}
}

func TestAnEntryIsRefusedPastItsAgeThoughRedisStillHasIt(t *testing.T) {
	now := time.Now()
	c := open(t, Options{URL: "redis://" + miniredis.RunT(t).Addr(), Now: func() time.Time { return now }})
	c.Put(t.Context(), "a:k", Entry{Version: 1, AsOf: now.Add(-59 * time.Second)}, time.Minute)
	if _, ok := c.Lookup(t.Context(), "a:k"); !ok {
		t.Error("missed at 59 s")
	}
	now = now.Add(time.Second)
	if _, ok := c.Lookup(t.Context(), "a:k"); ok {
		t.Error("hit at 60 s")
	}
}

func TestVersionedEntriesNeverGoBackwards(t *testing.T) {
	c := open(t, Options{URL: "redis://" + miniredis.RunT(t).Addr()})
	for _, step := range []struct {
		name    string
		version uint64
		deleted bool
		want    string
	}{
		{"absent", 0, true, "absent"},
		{"created", 9, false, "created"},
		{"late absent", 0, true, "created"},
		{"updated", 10, false, "updated"},
		{"late read", 9, false, "updated"},
		{"deleted", 10, true, "deleted"},
		{"late update", 10, false, "deleted"},
		{"huge", math.MaxUint64, false, "huge"},
		{"almost as huge", math.MaxUint64 - 1, false, "huge"},
	} {
		c.Put(t.Context(), "a:k", Entry{Version: step.version, Deleted: step.deleted, AsOf: time.Now(), Value: []byte(step.name)}, time.Minute)
		if got, _ := c.Lookup(t.Context(), "a:k"); string(got.Value) != step.want {
			t.Errorf("after %q the entry is %q, want %q", step.name, got.Value, step.want)
		}
	}
}

func TestAProcessDoesNotReadWhatItsDroppedWriteWouldHaveReplaced(t *testing.T) {
	server := miniredis.RunT(t)
	c := open(t, Options{URL: "redis://" + server.Addr()})
	c.Put(t.Context(), "a:k", Entry{Version: 1, AsOf: time.Now()}, time.Minute)
	server.SetError("OOM command not allowed")
	c.Put(t.Context(), "a:k", Entry{Version: 2, AsOf: time.Now()}, time.Minute)
	server.SetError("")
	if got, ok := c.Lookup(t.Context(), "a:k"); ok {
		t.Errorf("read version %d after writing version 2", got.Version)
	}
}

func TestACancelledCallerStillWritesThrough(t *testing.T) {
	c := open(t, Options{URL: "redis://" + miniredis.RunT(t).Addr()})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	c.Put(ctx, "a:k", Entry{Version: 1, AsOf: time.Now()}, time.Minute)
	if _, ok := c.Lookup(t.Context(), "a:k"); !ok {
		t.Error("the write was dropped")
	}
}

func TestAWrongPasswordIsReportedButNotShown(t *testing.T) {
	server := miniredis.RunT(t)
	server.RequireAuth("right")
	var log bytes.Buffer
	c := open(t, Options{URL: "redis://:hunter2@" + server.Addr(), Log: slog.New(slog.NewTextHandler(&log, nil))})
	c.Get(t.Context(), "a:k")
	err := c.Ping(t.Context())
	if err == nil || !strings.Contains(log.String(), "WRONGPASS") || strings.Contains(log.String()+err.Error(), "hunter2") {
		t.Errorf("Ping = %v; log: %s", err, &log)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(encode(Entry{Version: 7, Deleted: true, AsOf: time.Unix(1e9, 0), Value: []byte("v")}, time.Minute))
	f.Add([]byte(strings.Repeat("9", headerLength)))
	f.Add([]byte("short"))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		if entry, _, ok := decode(encoded); ok && !bytes.Equal(entry.Value, encoded[headerLength:]) {
			t.Errorf("value %q from %q", entry.Value, encoded)
		}
	})
}
