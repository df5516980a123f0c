package store_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/apiproxy"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/internal/state/item"
)

func TestEverythingRoundTripsAndNothingLeaksBetweenCapabilities(t *testing.T) {
	t.Parallel()
	in := newInstall(t, sandboxtest.Redis(t).URL)
	writer, cached := in.replica(t), in.replica(t)
	in.redis = ""
	uncached := in.replica(t)
	values := map[string]string{
		"https://example.com/a-b": "", "bar-k": "\xff\x00", "日本 \n": "text",
		strings.Repeat("k", item.MaxKey): strings.Repeat("v", item.MaxValue),
	}
	for key, value := range values {
		writer.set(key, value)
		cached.expect(key, value)
		uncached.expect(key, value)
	}

	other := writer
	other.Store = writer.all.Of("foo-bar")
	other.expect("k", absent)
	other.set("k", "theirs")
	if items, err := cached.List(t.Context(), ""); err != nil || len(items) != len(values) {
		t.Errorf("listed %d items: %v", len(items), err)
	}
	if items, err := cached.List(t.Context(), "https:"); fmt.Sprint(items) != `["https://example.com/a-b" (0 bytes)]` {
		t.Errorf("listed %v: %v", items, err)
	}
	must.Succeed(t, writer.Clear(t.Context()))
	for key := range values {
		cached.expect(key, absent)
		uncached.expect(key, absent)
	}
	other.expect("k", "theirs")
}

func TestAnotherReplicaReadsTheLastWrite(t *testing.T) {
	t.Parallel()
	in := newInstall(t, sandboxtest.Redis(t).URL)
	a, b := in.replica(t), in.replica(t)
	b.expect("k", absent)
	first := a.set("k", "A")
	for _, value := range []string{"B", "A"} {
		a.set("k", value)
		b.expect("k", value)
	}
	_, err := b.CompareAndSwap(t.Context(), first, nil, capability.Forever)
	expectError(t, err, capability.ErrConflict) // the same value is not the same version
	expectError(t, b.CompareAndDelete(t.Context(), first), capability.ErrConflict)

	must.Succeed(t, a.Delete(t.Context(), "k"))
	b.expect("k", absent)
	must.Succeed(t, a.Delete(t.Context(), "k"))
	expectCaching(t, a, b, "k")
}

func TestConcurrentSwapsLoseNoUpdate(t *testing.T) {
	t.Parallel()
	r := newInstall(t, "").replica(t)
	r.set("count", "0")
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			for done := 0; done < 5 && !t.Failed(); {
				item, err := r.GetFresh(t.Context(), "count")
				if count, _ := strconv.Atoi(string(item.Value)); err == nil {
					_, err = r.CompareAndSwap(t.Context(), item, []byte(strconv.Itoa(count+1)), capability.Forever)
				}
				if err == nil {
					done++
				} else if fault.KindOf(err) != fault.Conflict {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	r.expect("count", "20")
}

func TestAnExpiredItemIsAbsentAtOnceAndSweptLater(t *testing.T) {
	t.Parallel()
	ctx, now := t.Context(), time.Now()
	in := newInstall(t, sandboxtest.Redis(t).URL)
	in.now = func() time.Time { return now }
	r := in.replica(t)
	var last capability.Item
	for key, ttl := range map[string]time.Duration{
		"swept": time.Minute, "retaken": time.Minute, "later": time.Minute + time.Millisecond, "kept": capability.Forever,
	} {
		item, err := r.Create(ctx, key, []byte("v"), ttl)
		must.Succeed(t, err)
		if key == "swept" {
			last = item
		}
	}
	_, err := r.Create(ctx, "retaken", nil, time.Minute)
	expectError(t, err, capability.ErrConflict)

	now = now.Add(time.Minute)
	r.expect("swept", absent)
	_, err = r.CompareAndSwap(ctx, last, nil, time.Minute)
	expectError(t, err, capability.ErrConflict)
	_, err = r.Create(ctx, "retaken", []byte("v"), capability.Forever)
	must.Succeed(t, err)
	if removed, err := r.all.Sweep(ctx); removed != 1 || err != nil {
		t.Errorf("swept %d: %v", removed, err)
	}
	if items, err := r.List(ctx, ""); fmt.Sprint(items) != `["kept" (1 bytes) "later" (1 bytes) "retaken" (1 bytes)]` {
		t.Errorf("listed %v: %v", items, err)
	}
}

func TestAnImportRestoresAnExpiryOnlyWhenItOverwrites(t *testing.T) {
	t.Parallel()
	r := newInstall(t, "").replica(t)
	must.Succeed(t, errorOf(r.Set(t.Context(), "k", []byte("v"), time.Hour)))
	archive := item.Archive{Items: []item.ArchiveEntry{{Owner: "foo", Key: "k", Text: new("v")}}}
	for _, overwrite := range []bool{false, true} {
		must.Succeed(t, errorOf(r.all.Import(t.Context(), archive, overwrite)))
		if item, err := r.Get(t.Context(), "k"); err != nil || item.ExpiresAt.IsZero() != overwrite {
			t.Errorf("with overwrite %t the item expires at %s: %v", overwrite, item.ExpiresAt, err)
		}
	}
}

func TestInputPastALimitIsRefusedWithoutACall(t *testing.T) {
	t.Parallel()
	r := newInstall(t, "").replica(t)
	for _, tc := range []struct {
		key   string
		value []byte
		ttl   time.Duration
		want  fault.Kind
	}{
		{"", nil, 0, fault.Invalid},
		{"\xff", nil, 0, fault.Invalid},
		{"k", nil, -time.Second, fault.Invalid},
		{strings.Repeat("k", item.MaxKey+1), nil, 0, fault.TooLarge},
		{"k", bytes.Repeat([]byte("hunter2 "), item.MaxValue/8+1), 0, fault.TooLarge},
	} {
		_, err := r.Set(t.Context(), tc.key, tc.value, tc.ttl)
		if fault.KindOf(err) != tc.want || strings.Contains(err.Error(), "hunter2") || r.proxy.Calls() > 0 {
			t.Errorf("got %v after %d calls, want %s", err, r.proxy.Calls(), tc.want)
		}
	}
}

func TestADryRunReachesTheSameResultsAndWritesNothing(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	r := newInstall(t, sandboxtest.Redis(t).URL).replica(t)
	r.set("old", "v")
	dry := r
	dry.Store = r.all.Of("foo").DryRun()
	_, err := dry.Create(ctx, "old", nil, capability.Forever)
	expectError(t, err, capability.ErrConflict)
	must.Succeed(t, dry.Clear(ctx))
	dry.set("new", "v")
	if items, err := dry.List(ctx, ""); fmt.Sprint(items) != `["new" (1 bytes)]` {
		t.Errorf("the dry run lists %v: %v", items, err)
	}
	r.expect("old", "v")
	r.expect("new", absent)
}

// timeOutAfterwards answers as an apiserver does that gave up waiting for a write which then happened.
func timeOutAfterwards(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
	apiserver.ServeHTTP(httptest.NewRecorder(), r)
	w.Header().Set("Retry-After", "0")
	w.WriteHeader(http.StatusGatewayTimeout)
}

func TestAWriteWhoseAnswerIsLostIsNeverCalledAConflict(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	in := newInstall(t, sandboxtest.Redis(t).URL)
	r, competitor := in.replica(t), in.replica(t)
	r.set("namespace", "made")
	onWrites := func(fault apiproxy.Fault) {
		r.proxy.Inject(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
			if request.Method == http.MethodGet {
				apiserver.ServeHTTP(w, request)
			} else {
				fault(w, request, apiserver)
			}
		})
	}
	expectUnknown := func(err error) {
		t.Helper()
		if fault.KindOf(err) != fault.Unavailable || !strings.Contains(err.Error(), "may or may not") {
			t.Fatalf("got %v, want an unknown outcome", err)
		}
	}

	onWrites(apiproxy.DropAnswer)
	item, err := r.Create(ctx, "k", []byte("1"), capability.Forever)
	must.Succeed(t, err)
	_, err = r.CompareAndSwap(ctx, item, []byte("2"), capability.Forever)
	must.Succeed(t, err)
	competitor.expect("k", "2")
	expectUnknown(r.Delete(ctx, "k"))
	competitor.expect("k", absent)

	onWrites(timeOutAfterwards)
	must.Succeed(t, errorOf(r.Create(ctx, "timed out", nil, capability.Forever)))

	onWrites(apiproxy.Drop)
	_, err = r.Create(ctx, "k", nil, capability.Forever)
	expectUnknown(err)

	onWrites(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		defer func() { _, _ = competitor.Set(ctx, "k", []byte("overtaken"), capability.Forever) }() // checked below
		apiproxy.DropAnswer(w, request, apiserver)
	})
	_, err = r.Create(ctx, "k", nil, capability.Forever)
	expectUnknown(err)
	r.expect("k", "overtaken")
}

func TestAWebhooksRefusalIsNotTakenForALostRace(t *testing.T) {
	t.Parallel()
	r := newInstall(t, "").replica(t)
	r.set("k", "v")
	for _, code := range []int{http.StatusConflict, http.StatusNotFound} {
		var writes atomic.Int32
		r.proxy.Inject(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
			if request.Method != http.MethodGet && writes.Add(1) < 10 {
				http.Error(w, fmt.Sprintf(`{"kind":"Status","apiVersion":"v1","status":"Failure","message":"a webhook denied it","code":%d}`, code),
					code)
			} else {
				apiserver.ServeHTTP(w, request)
			}
		})
		for _, err := range []error{errorOf(r.Set(t.Context(), "k", nil, capability.Forever)), r.Delete(t.Context(), "k")} {
			if err == nil || !strings.Contains(err.Error(), "a webhook denied it") || writes.Load() != 2 {
				t.Errorf("with %d: got %v after %d writes", code, err, writes.Load())
			}
		}
	}
}
