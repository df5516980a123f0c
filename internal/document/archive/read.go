// Package archive reads and writes .tar.gz files. Start at Read, which holds an untrusted archive to limits,
// or at TarGz, which gives the same bytes for the same files.
package archive

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"postern.dev/postern/internal/fault"
)

// Limits bound the work of reading one archive. Messages give the sizes in whole MiB.
type Limits struct {
	PackedBytes   int
	UnpackedBytes int
	// Entries counts folders and links as well as files.
	Entries int
}

// ErrNotGzip is in the chain of Read's error when the input does not begin as a gzip stream.
var ErrNotGzip = errors.New("not a .tar.gz file")

// Read calls visit for each entry of a .tar.gz, and stops at the first error. Names come as they were written:
// the caller must check them. An archive past a limit is a fault.TooLarge error.
func Read(packed io.Reader, limits Limits, visit func(header *tar.Header, content io.Reader) error) error {
	unzipped, err := gzip.NewReader(&limitedReader{from: packed, limit: limits.PackedBytes, what: "the archive"})
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNotGzip, err)
	}
	stream := &limitedReader{from: unzipped, limit: limits.UnpackedBytes, what: "the unpacked archive"}
	entries := tar.NewReader(stream)
	// The holes of a sparse file take no room in the stream, so what is read of the files is counted too.
	content := &limitedReader{from: entries, limit: stream.limit, what: stream.what}

	for range limits.Entries + 1 {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return verifyChecksum(stream)
		}
		if err != nil {
			return err
		}
		if err := visit(header, content); err != nil {
			return err
		}
	}
	return fault.TooLarge.Errorf("the archive has more than %d entries", limits.Entries)
}

// verifyChecksum reads to the end, where gzip keeps its checksum. It allows padding after that, which BSD tar writes to a pipe.
func verifyChecksum(stream io.Reader) error {
	_, err := io.Copy(io.Discard, stream)
	if errors.Is(err, gzip.ErrHeader) {
		return nil
	}
	return err
}

// A limitedReader fails at its limit, where io.LimitReader would pretend that the stream had ended.
type limitedReader struct {
	from        io.Reader
	limit, read int
	what        string
}

func (r *limitedReader) Read(buffer []byte) (int, error) {
	n, err := r.from.Read(buffer)
	r.read += n
	if r.read > r.limit {
		return 0, fault.TooLarge.Errorf("%s is larger than %d MiB", r.what, r.limit>>20)
	}
	return n, err
}
