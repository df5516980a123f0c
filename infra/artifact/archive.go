// Package artifact packs a built binary for release: as an archive, a Lambda
// zip or an OCI image. The same input always gives the same bytes.
//
// It is not part of the Go API that Postern promises to keep.
package artifact

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"
)

// The modes of files.
const (
	Plain      fs.FileMode = 0o644
	Executable fs.FileMode = 0o755
)

// A File is one entry of an archive. A folder's name ends with a slash.
type File struct {
	Name    string
	Mode    fs.FileMode
	Content []byte
}

// epoch is the earliest time that a zip can hold.
func epoch() time.Time { return time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC) }

// Archive gives a .tar.gz of the files.
func Archive(files ...File) ([]byte, error) {
	plain, err := tarOf(files)
	if err != nil {
		return nil, err
	}
	return compress(plain)
}

func tarOf(files []File) ([]byte, error) {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	for _, file := range files {
		header := &tar.Header{Typeflag: tar.TypeReg, Name: file.Name, Mode: int64(file.Mode.Perm()), Size: int64(len(file.Content)), ModTime: epoch()}
		if strings.HasSuffix(file.Name, "/") {
			header.Typeflag = tar.TypeDir
		}
		if file.Mode&fs.ModeSticky != 0 {
			header.Mode |= 0o1000
		}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(file.Content); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return buffer.Bytes(), err
}

func compress(plain []byte) ([]byte, error) {
	var buffer bytes.Buffer
	writer := gzip.NewWriter(&buffer)
	_, err := writer.Write(plain)
	err = errors.Join(err, writer.Close())
	return buffer.Bytes(), err
}

// LambdaZip gives the code of a function for the runtime provided.al2023.
func LambdaZip(binary []byte) ([]byte, error) {
	var buffer bytes.Buffer
	archive := zip.NewWriter(&buffer)
	header := &zip.FileHeader{Name: "bootstrap", Method: zip.Deflate, Modified: epoch()}
	header.SetMode(Executable)
	entry, err := archive.CreateHeader(header)
	if err == nil {
		_, err = entry.Write(binary)
	}
	err = errors.Join(err, archive.Close())
	return buffer.Bytes(), err
}

// Checksum gives a file's line in the form that `sha256sum --check` reads.
func Checksum(name string, content []byte) string {
	return fmt.Sprintf("%x  %s\n", sha256.Sum256(content), name)
}
