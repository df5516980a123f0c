// Package artifact packs a built binary for release: as an archive, a Lambda
// zip or an OCI image. The same input always gives the same bytes. Start at [Archive], [LambdaZip] or [Image.Tarball].
//
// It is not part of the Go API that Postern promises to keep.
package artifact

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"postern.dev/postern/internal/document/archive"
)

// The modes of files.
const (
	Plain      fs.FileMode = 0o644
	Executable fs.FileMode = 0o755
)

// epoch is the earliest time that a zip can hold.
func epoch() time.Time { return time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC) }

// Archive gives a .tar.gz of the files.
func Archive(files ...archive.File) ([]byte, error) {
	return archive.TarGz(files, archive.Options{Modified: epoch()})
}

// LambdaZip gives the code of a function for the runtime provided.al2023.
func LambdaZip(binary []byte) ([]byte, error) {
	var buffer bytes.Buffer
	writer := zip.NewWriter(&buffer)
	header := &zip.FileHeader{Name: "bootstrap", Method: zip.Deflate, Modified: epoch()}
	header.SetMode(Executable)
	entry, err := writer.CreateHeader(header)
	if err == nil {
		_, err = entry.Write(binary)
	}
	err = errors.Join(err, writer.Close())
	return buffer.Bytes(), err
}

// Checksum gives a file's line in the form that `sha256sum --check` reads.
func Checksum(name string, content []byte) string {
	return fmt.Sprintf("%x  %s\n", sha256.Sum256(content), name)
}
