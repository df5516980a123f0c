package item

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/kubeclient"
)

const archiveFormat = 1

// An Archive is a copy of items outside the cluster, for a backup or a move.
type Archive struct {
	Format int            `json:"format"`
	Items  []ArchiveEntry `json:"items"`
}

// An ArchiveEntry is one item. Its value is written as text if it is safe text, and else as base64.
type ArchiveEntry struct {
	Owner     string    `json:"capability"`
	Key       string    `json:"key"`
	Text      *string   `json:"value,omitempty"`
	Binary    []byte    `json:"base64,omitempty"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
}

// Archived gives an item's form in an archive.
func Archived(owner string, item capability.Item) ArchiveEntry {
	archived := ArchiveEntry{Owner: owner, Key: item.Key, ExpiresAt: item.ExpiresAt}
	if utf8.Valid(item.Value) && !bytes.ContainsFunc(item.Value, unsafeInArchive) {
		archived.Text = new(string(item.Value))
	} else {
		archived.Binary = item.Value
	}
	return archived
}

// unsafeInArchive finds the characters that editors, terminals and YAML parsers change or refuse.
func unsafeInArchive(r rune) bool {
	return r < ' ' && r != '\n' && r != '\t' || r >= 0x7f && r <= 0x9f || r == 0xfeff || r == 0xfffe || r == 0xffff
}

// Value gives the item's bytes.
func (a ArchiveEntry) Value() []byte {
	if a.Text != nil {
		return []byte(*a.Text)
	}
	return a.Binary
}

func (a ArchiveEntry) compare(b ArchiveEntry) int {
	return cmp.Or(cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.Key, b.Key))
}

// Export reads the live items of one owner, or of all for "", as of one moment.
func (s *Store) Export(ctx context.Context, owner string) (Archive, error) {
	all, err := s.configMaps().Collect(ctx, kubeclient.ListOptions{LabelSelector: s.selector(owner)})
	if err != nil {
		return Archive{}, fmt.Errorf("list items: %w", err)
	}
	archive := Archive{Format: archiveFormat, Items: []ArchiveEntry{}}
	for _, stored := range all {
		item, err := fromConfigMap(s.options.Module, stored)
		if err != nil {
			return Archive{}, err
		}
		if !expired(item, s.options.Now()) {
			archive.Items = append(archive.Items, Archived(stored.Labels[ownerLabel], item))
		}
	}
	slices.SortFunc(archive.Items, ArchiveEntry.compare)
	return archive, nil
}

// Imported counts what became of an archive's items.
type Imported struct {
	Written   int `json:"written"`
	Unchanged int `json:"unchanged"`
	Expired   int `json:"expired"`
}

// Import stores an archive's items, and can be repeated after a failure. Unless
// overwrite is set, it writes nothing if a key already holds another value.
func (s *Store) Import(ctx context.Context, archive Archive, overwrite bool) (Imported, error) {
	existing, err := s.Export(ctx, "")
	if err != nil {
		return Imported{}, err
	}
	var imported Imported
	var wanted []ArchiveEntry
	for _, item := range archive.Items {
		i, exists := slices.BinarySearchFunc(existing.Items, item, ArchiveEntry.compare)
		sameValue := exists && bytes.Equal(existing.Items[i].Value(), item.Value())
		switch {
		case expired(capability.Item{ExpiresAt: item.ExpiresAt}, s.options.Now()):
			imported.Expired++
		case sameValue && (!overwrite || existing.Items[i].ExpiresAt.Equal(item.ExpiresAt)):
			imported.Unchanged++
		case exists && !overwrite:
			return Imported{}, fault.Conflict.Errorf(
				"item %q of %s already has another value, so nothing was imported; --overwrite replaces it", item.Key, item.Owner)
		default:
			wanted = append(wanted, item)
		}
	}

	var written atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(bulkWriters)
	for _, item := range wanted {
		group.Go(func() error {
			if err := s.restore(ctx, item, overwrite); err != nil {
				return fmt.Errorf("%s: %w", item.Owner, err)
			}
			written.Add(1)
			return nil
		})
	}
	err = group.Wait()
	imported.Written = int(written.Load())
	return imported, err
}

func (s *Store) restore(ctx context.Context, archived ArchiveEntry, overwrite bool) error {
	items := s.Of(archived.Owner)
	allowed := func(current capability.Item) bool { return overwrite || items.absent(current) }
	err := items.change(ctx, archived.Key, allowed, func(current capability.Item) error {
		item := capability.Item{Key: archived.Key, Value: archived.Value(), Version: current.Version, ExpiresAt: archived.ExpiresAt.UTC()}
		_, err := items.backend.save(ctx, item)
		return err
	})
	if errors.Is(err, errConflict) {
		return fault.Conflict.Errorf("item %q was written during the import", archived.Key)
	}
	if err != nil {
		return fmt.Errorf("write item %q: %w", archived.Key, err)
	}
	return nil
}
