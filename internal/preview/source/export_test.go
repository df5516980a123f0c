package source

import (
	"context"
	"io"

	"postern.dev/postern/internal/document/archive"
)

// RunHelm lets a test choose the timeout.
var RunHelm = runHelm

// FromArchiveWithin is FromArchive with limits small enough to test cheaply.
func FromArchiveWithin(from io.Reader, packed, unpacked, entries int) (*Tree, error) {
	return readArchive(context.Background(), from, archive.Limits{PackedBytes: packed, UnpackedBytes: unpacked, Entries: entries})
}
