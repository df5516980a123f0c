package source

import (
	"archive/tar"
	"context"
	"io"
	"slices"
	"strings"

	"postern.dev/postern/internal/config/memory"
	"postern.dev/postern/internal/document/archive"
	"postern.dev/postern/internal/fault"
)

// Limits on a repository's archive, which holds much besides manifests.
const (
	MaxArchiveBytes   = 100 << 20
	MaxUnpackedBytes  = 256 << 20
	MaxArchiveEntries = 100_000
	// MaxArchiveFileBytes is the largest file that can be read from one.
	MaxArchiveFileBytes = 4 << 20
)

const (
	// maxInMemory spares a small repository the disk.
	maxInMemory = 1 << 20
	// bytesPerEntry is about what a tree needs to list one file.
	bytesPerEntry = 300
)

// FromArchive reads a forge's .tar.gz, without its one top folder. A link is
// never followed: like a huge file, it is an error if the manifests need it.
// The caller must close the tree.
func FromArchive(ctx context.Context, packed io.Reader) (*Tree, error) {
	return readArchive(ctx, packed, archive.Limits{PackedBytes: MaxArchiveBytes, UnpackedBytes: MaxUnpackedBytes, Entries: MaxArchiveEntries})
}

func readArchive(ctx context.Context, packed io.Reader, limits archive.Limits) (*Tree, error) {
	tree := newTree()
	err := archive.Read(packed, limits, func(header *tar.Header, content io.Reader) error { return tree.unpack(ctx, header, content) })
	if err == nil {
		return tree, nil
	}
	tree.Close()
	if fault.KindOf(err) == fault.Internal { // A stream that cannot be read is the fault of the forge or the network.
		err = fault.Unavailable.Errorf("reading the archive: %w", err)
	}
	return nil, err
}

// Close frees the disk space of a tree, which may be nil.
func (t *Tree) Close() {
	if t != nil {
		t.spool.close()
	}
}

func (t *Tree) unpack(ctx context.Context, header *tar.Header, content io.Reader) error {
	if strings.HasPrefix(header.Name, "/") || slices.Contains(strings.Split(header.Name, "/"), "..") {
		return fault.Invalid.Errorf("%q: a name in the archive leads out of it", header.Name)
	}
	if header.Typeflag == tar.TypeDir || header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	_, inside, hasTop := strings.Cut(header.Name, "/")
	if !hasTop {
		return fault.Invalid.Errorf("%q is not inside the archive's top folder", header.Name)
	}
	name, err := cleanName(inside)
	if err != nil {
		return err
	}
	if err := memory.Reserve(ctx, bytesPerEntry+2*int64(len(name))); err != nil {
		return err
	}
	var data []byte
	switch {
	case header.Typeflag != tar.TypeReg:
		t.unreadable[name] = fault.Invalid.Errorf("%s: links in a repository are not followed", name)
	case header.Size > MaxArchiveFileBytes:
		t.unreadable[name] = fault.TooLarge.Errorf("%s: larger than %d MiB", name, MaxArchiveFileBytes>>20)
	case t.spool.inMemory+header.Size > maxInMemory:
		if err := t.spool.write(ctx, name, content); err != nil {
			return err
		}
	default:
		t.spool.inMemory += header.Size
		data = make([]byte, header.Size)
		if _, err := io.ReadFull(content, data); err != nil {
			return err
		}
	}
	return t.add(name, data)
}
