package record

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/document/archive"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/kubeclient"
)

const (
	chunkType      = corev1.SecretType("postern.dev/chunk")
	chunkKindLabel = "postern.dev/chunk"
	chunkDataKey   = "chunk.gz"
	chunkFormat    = 1
	// chunkBytes leaves room under a Secret's 1 MiB.
	chunkBytes = 900 << 10
	// chunkMaxBytes bounds what is stored, and so what a damaged chunk can unpack to.
	chunkMaxBytes = 64 << 20

	// ChunkGrace is how long [Chunks.Sweep] keeps chunks that no record names.
	// A writer must store its record well within it.
	ChunkGrace = 15 * time.Minute
)

// ErrChunksLost means that chunks are gone or damaged. That is expected if
// their record has been replaced since it was read.
var ErrChunksLost = errors.New("its chunks are missing or damaged")

// A ChunkRef is what a record keeps of a value that is too large for it.
type ChunkRef struct {
	// Name is new for every write, so that a sweep never meets chunks that are being reused.
	Name   string `json:"name"`
	Count  int    `json:"count"`
	Digest string `json:"digest"`
}

// Holds reports whether the chunks were made of exactly this data.
func (r ChunkRef) Holds(data []byte) bool { return r.Digest == chunkDigest(data) }

func (r ChunkRef) part(index int) string { return fmt.Sprintf("%s.%d", r.Name, index) }

func chunkDigest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// Chunks keeps large values, gzipped, in immutable Secrets. They are written
// before the record that names them, so a record never names half a value.
type Chunks struct {
	system systemSecrets
	kind   string
}

// NewChunks gives the module's chunks of one kind, a lower-case word that begins their names.
func NewChunks(client *kubeclient.Client, module naming.Module, kind string) *Chunks {
	return &Chunks{system: systemSecrets{client: client, module: module}, kind: kind}
}

// Put stores data for the record with the given key.
func (c *Chunks) Put(ctx context.Context, key string, data []byte) (ChunkRef, error) {
	if len(data) > chunkMaxBytes {
		return ChunkRef{}, fault.TooLarge.Errorf("the %s of %s has %d bytes, and the limit is %d", c.kind, key, len(data), chunkMaxBytes)
	}
	packed, err := archive.Gzip(data)
	if err != nil {
		return ChunkRef{}, fmt.Errorf("pack the %s of %s: %w", c.kind, key, err)
	}

	labels := c.system.module.Labels()
	labels[chunkKindLabel] = c.kind
	ref := ChunkRef{Name: c.kind + "." + strings.ToLower(rand.Text()), Digest: chunkDigest(data)}
	for part := range slices.Chunk(packed, chunkBytes) {
		_, err := c.system.create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: ref.part(ref.Count), Labels: labels, Annotations: secretAnnotations(key, chunkFormat)},
			Type:       chunkType,
			Immutable:  new(true),
			Data:       map[string][]byte{chunkDataKey: part},
		})
		// The name is random, so a chunk that exists was stored by an earlier try of this very request.
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return ChunkRef{}, fmt.Errorf("store the %s of %s: %w", c.kind, key, err)
		}
		ref.Count++
	}
	return ref, nil
}

// Get reads back what [Chunks.Put] stored, or returns [ErrChunksLost].
func (c *Chunks) Get(ctx context.Context, ref ChunkRef) ([]byte, error) {
	lost := fmt.Errorf("read %s: %w", ref.Name, ErrChunksLost)
	var packed bytes.Buffer
	for index := range ref.Count {
		secret, err := c.system.collection().Get(ctx, ref.part(index))
		if apierrors.IsNotFound(err) {
			return nil, lost
		}
		if err == nil {
			err = checkSecret(secret, c.system.module, chunkFormat)
		}
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", ref.Name, err)
		}
		packed.Write(secret.Data[chunkDataKey])
	}

	unpacker, err := gzip.NewReader(&packed)
	if err != nil {
		return nil, lost
	}
	data, err := io.ReadAll(io.LimitReader(unpacker, chunkMaxBytes))
	if err != nil || !ref.Holds(data) {
		return nil, lost
	}
	return data, nil
}

// DecodeChunk reads JSON so that numbers keep their digits, and an object that
// was stored hashes as it did before.
func DecodeChunk[T any](data []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// Discard removes chunks that no record names any more. What it cannot
// remove is left for [Chunks.Sweep].
func (c *Chunks) Discard(ctx context.Context, ref ChunkRef) {
	for index := range ref.Count {
		_ = c.system.collection().Delete(ctx, ref.part(index), kubeclient.DeleteOptions{})
	}
}

// Sweep removes the chunks that are older than [ChunkGrace] at now and are not
// wanted, and counts them. wanted gets a record's key and a [ChunkRef.Name].
func (c *Chunks) Sweep(ctx context.Context, now time.Time, wanted func(key, name string) bool) (int, error) {
	chunks := kubeclient.For[*metav1.PartialObjectMetadata](c.system.client, kubeclient.Secrets).In(c.system.module.SystemNamespace())
	selector := c.system.module.Selector() + "," + chunkKindLabel + "=" + c.kind
	removed := 0
	for chunk, err := range chunks.All(ctx, kubeclient.ListOptions{LabelSelector: selector}) {
		if err != nil {
			return removed, fmt.Errorf("list %s chunks: %w", c.kind, err)
		}
		name := chunk.Name[:max(0, strings.LastIndexByte(chunk.Name, '.'))]
		if now.Sub(chunk.CreationTimestamp.Time) < ChunkGrace || wanted(chunk.Annotations[keyAnnotation], name) {
			continue
		}
		if err := chunks.Delete(ctx, chunk.Name, kubeclient.DeleteOptions{UID: chunk.UID}); err != nil && !apierrors.IsNotFound(err) {
			return removed, fmt.Errorf("remove chunk %s: %w", chunk.Name, err)
		}
		removed++
	}
	return removed, nil
}
