package source

import "io"

// RunHelm lets a test choose the timeout.
var RunHelm = runHelm

// FromArchiveWithin is FromArchive with limits small enough to test cheaply.
func FromArchiveWithin(archive io.Reader, packed, unpacked, entries int) (*Tree, error) {
	return archiveLimits{packed, unpacked, entries}.read(archive)
}
