package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"strings"
	"time"
)

// A File is one entry of an archive. A folder's name ends with a slash.
// With fs.ModeSymlink in its mode it is a link, and its content is the target.
type File struct {
	Name    string
	Mode    fs.FileMode
	Content []byte
}

// Options apply to a whole archive. Both are optional.
type Options struct {
	// Modified is the time of every entry.
	Modified time.Time
	// Comment goes in a pax global header, which is where git archive names the commit.
	Comment string
}

// TarGz gives a .tar.gz of the files, in their order.
func TarGz(files []File, options Options) ([]byte, error) {
	plain, err := Tar(files, options)
	if err != nil {
		return nil, err
	}
	return Gzip(plain)
}

// Tar gives a .tar of the files, in their order.
func Tar(files []File, options Options) ([]byte, error) {
	var buffer bytes.Buffer
	writer := tar.NewWriter(&buffer)
	if options.Comment != "" {
		header := &tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": options.Comment}}
		if err := writer.WriteHeader(header); err != nil {
			return nil, err
		}
	}
	for _, file := range files {
		if err := file.write(writer, options.Modified); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return buffer.Bytes(), err
}

func (f File) write(writer *tar.Writer, modified time.Time) error {
	const stickyBit = 0o1000
	header := &tar.Header{Name: f.Name, Mode: int64(f.Mode.Perm()), ModTime: modified}
	if f.Mode&fs.ModeSticky != 0 {
		header.Mode |= stickyBit
	}

	switch {
	case strings.HasSuffix(f.Name, "/"):
		header.Typeflag = tar.TypeDir
	case f.Mode&fs.ModeSymlink != 0:
		header.Typeflag, header.Linkname = tar.TypeSymlink, string(f.Content)
	default:
		header.Typeflag, header.Size = tar.TypeReg, int64(len(f.Content))
	}
	if err := writer.WriteHeader(header); err != nil {
		return err
	}
	_, err := writer.Write(f.Content[:header.Size])
	return err
}

// Gzip compresses bytes, and records no name or time.
func Gzip(plain []byte) ([]byte, error) {
	var buffer bytes.Buffer
	writer := gzip.NewWriter(&buffer)
	_, err := writer.Write(plain)
	err = errors.Join(err, writer.Close())
	return buffer.Bytes(), err
}
