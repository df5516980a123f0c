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

// maxLambdaBytes is AWS's limit on a function's code, unzipped.
const maxLambdaBytes = 250 << 20

// LambdaZip gives the code of a function for the runtime provided.al2023.
func LambdaZip(binary Binary) ([]byte, error) {
	if size := len(binary.Content) + len(binary.Helm.Program) + len(binary.Helm.Licence); size > maxLambdaBytes {
		return nil, fmt.Errorf("the binary and Helm take %d MiB, and Lambda allows %d", size>>20, maxLambdaBytes>>20)
	}
	var buffer bytes.Buffer
	writer := zip.NewWriter(&buffer)
	err := errors.Join(
		addToZip(writer, "bootstrap", Executable, binary.Content),
		addToZip(writer, "bin/helm", Executable, binary.Helm.Program),
		addToZip(writer, "licenses/helm/LICENSE", Plain, binary.Helm.Licence),
		writer.Close(),
	)
	return buffer.Bytes(), err
}

func addToZip(writer *zip.Writer, name string, mode fs.FileMode, content []byte) error {
	header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: epoch()}
	header.SetMode(mode)
	entry, err := writer.CreateHeader(header)
	if err != nil {
		return err
	}
	_, err = entry.Write(content)
	return err
}

// Checksum gives a file's line in the form that `sha256sum --check` reads.
func Checksum(name string, content []byte) string {
	return fmt.Sprintf("%x  %s\n", sha256.Sum256(content), name)
}
