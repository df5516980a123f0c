package record_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/internal/state/record"
)

func TestChunksHoldMoreThanASecretAndAreSweptOnlyWhenOldAndUnwanted(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.Shared(t)
	chunks := record.NewChunks(cluster.Client, cluster.Module(t), "plan")
	large := make([]byte, 1100<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	kept, err := chunks.Put(t.Context(), "kept", large)
	if err != nil || kept.Count != 2 || !kept.Holds(large) {
		t.Fatalf("got %+v: %v", kept, err)
	}
	unwanted, err := chunks.Put(t.Context(), "unwanted", []byte("small"))
	if err != nil {
		t.Fatal(err)
	}
	wanted := func(key, name string) bool { return key == "kept" && name == kept.Name }
	for want, now := range []time.Time{time.Now(), time.Now().Add(2 * record.ChunkGrace)} {
		if removed, err := chunks.Sweep(t.Context(), now, wanted); err != nil || removed != want {
			t.Errorf("a sweep removed %d chunks, want %d: %v", removed, want, err)
		}
	}
	if got, err := chunks.Get(t.Context(), kept); err != nil || !bytes.Equal(got, large) {
		t.Errorf("read back %d bytes: %v", len(got), err)
	}
	cutShort := kept
	cutShort.Count = 1
	for _, ref := range []record.ChunkRef{unwanted, cutShort, {}} {
		if _, err := chunks.Get(t.Context(), ref); !errors.Is(err, record.ErrChunksLost) {
			t.Errorf("%+v gave %v", ref, err)
		}
	}
}
