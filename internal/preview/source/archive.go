package source

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"slices"
	"strings"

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

// FromArchive reads a forge's .tar.gz, without its one top folder. A link is
// never followed: like a huge file, it is an error if the manifests need it.
func FromArchive(archive io.Reader) (*Tree, error) {
	return archiveLimits{packed: MaxArchiveBytes, unpacked: MaxUnpackedBytes, entries: MaxArchiveEntries}.read(archive)
}

type archiveLimits struct{ packed, unpacked, entries int }

func (l archiveLimits) read(archive io.Reader) (*Tree, error) {
	unpacked, err := gzip.NewReader(&capped{from: archive, limit: l.packed, what: "the archive"})
	if err != nil {
		return nil, archiveError(err)
	}
	stream := &capped{from: unpacked, limit: l.unpacked, what: "the unpacked archive"}
	tree, reader := newTree(), tar.NewReader(stream)
	for range l.entries + 1 {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			// Only the end of the stream shows whether its checksum is right.
			if _, err = io.Copy(io.Discard, stream); err == nil {
				return tree, nil
			}
		}
		if err == nil {
			err = tree.unpack(header, reader, l.unpacked)
		}
		if err != nil {
			return nil, archiveError(err)
		}
	}
	return nil, fault.TooLarge.Errorf("the archive has more than %d entries", l.entries)
}

func (t *Tree) unpack(header *tar.Header, content io.Reader, limit int) error {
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
	var data []byte
	switch {
	case header.Typeflag != tar.TypeReg:
		t.unreadable[name] = fault.Invalid.Errorf("%s: links in a repository are not followed", name)
	case header.Size > MaxArchiveFileBytes:
		t.unreadable[name] = fault.TooLarge.Errorf("%s: larger than %d MiB", name, MaxArchiveFileBytes>>20)
	default:
		// A sparse file's holes take no room in the stream, so count them here.
		if t.size += header.Size; t.size > int64(limit) {
			return fault.TooLarge.Errorf("the unpacked archive is larger than %d MiB", limit>>20)
		}
		data = make([]byte, header.Size)
		if _, err := io.ReadFull(content, data); err != nil {
			return err
		}
	}
	return t.add(name, data)
}

// archiveError blames the forge or the network for a stream that cannot be read.
func archiveError(err error) error {
	if fault.KindOf(err) != fault.Internal {
		return err
	}
	return fault.Unavailable.Errorf("reading the archive: %w", err)
}

// capped fails where io.LimitReader would pretend that the stream had ended.
type capped struct {
	from        io.Reader
	limit, read int
	what        string
}

func (c *capped) Read(buffer []byte) (int, error) {
	n, err := c.from.Read(buffer)
	if c.read += n; c.read > c.limit {
		return 0, fault.TooLarge.Errorf("%s is larger than %d MiB", c.what, c.limit>>20)
	}
	return n, err
}
