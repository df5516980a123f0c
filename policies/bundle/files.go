package bundle

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"postern.dev/postern/internal/document/archive"
	"postern.dev/postern/internal/fault"
)

// Limits on one source, packed or unpacked.
const (
	MaxBytes = 64 << 20
	MaxFiles = 10_000
)

const signaturesFile = ".signatures.json"

// A collector gathers files within the limits.
type collector struct {
	files Files
	bytes int
}

func (c *collector) add(name string, content io.Reader) error {
	if _, twice := c.files[name]; twice {
		return fmt.Errorf("%s comes twice", name)
	}
	if len(c.files) == MaxFiles {
		return fault.TooLarge.Errorf("it has more than %d files", MaxFiles)
	}
	data, err := readLimited(content, MaxBytes-c.bytes)
	c.files[name] = data
	c.bytes += len(data)
	return err
}

func readLimited(r io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(data) > limit {
		return nil, fault.TooLarge.Errorf("it is larger than %d MiB", MaxBytes>>20)
	}
	return data, err
}

// ReadArchive unpacks a .tar.gz bundle. OPA's own reader would limit each file, but not their sum.
func ReadArchive(packed []byte) (Files, error) {
	c := collector{files: Files{}}
	// These limits are for what is not a file's content. The collector has the stated ones.
	limits := archive.Limits{PackedBytes: 2 * MaxBytes, UnpackedBytes: 2 * MaxBytes, Entries: 10 * MaxFiles}
	err := archive.Read(bytes.NewReader(packed), limits, func(header *tar.Header, content io.Reader) error {
		if header.Typeflag != tar.TypeReg {
			return nil
		}
		return c.add(path.Clean("/" + header.Name)[1:], content)
	})
	switch {
	case errors.Is(err, archive.ErrNotGzip):
		return nil, errors.New("it is not a .tar.gz bundle")
	case err != nil:
		return nil, fmt.Errorf("unpack the bundle: %w", err)
	}
	return c.files, nil
}

// readPath reads a folder, a .tar.gz bundle, or a single Rego or YAML file.
func readPath(name string) (Files, error) {
	info, err := os.Stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("no such file or folder")
	} else if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return readFolderAndBases(name)
	}
	if isKustomization(filepath.ToSlash(name)) {
		return nil, errors.New("name the folder of the kustomization, not its file")
	}
	c, base := collector{files: Files{}}, filepath.Base(name)
	if err := c.addFile(os.DirFS(filepath.Dir(name)), base); err != nil {
		return nil, err
	}
	if isRegoFile(base) || isManifestFile(base) {
		return c.files, nil
	}
	return ReadArchive(c.files[base])
}

func readFolderAndBases(name string) (Files, error) {
	files, err := ReadFolder(os.DirFS(name))
	if err != nil {
		return nil, err
	}
	c := collector{files: files}
	for _, content := range files {
		c.bytes += len(content)
	}
	return files, c.addReferenced(name)
}

// ReadFolder reads the files that can matter to a bundle. It follows links and skips
// hidden folders, which is what a mounted ConfigMap and a Git checkout both need.
func ReadFolder(folder fs.FS) (Files, error) {
	_, err := fs.Stat(folder, signaturesFile)
	walker := folderWalker{collector: collector{files: Files{}}, folder: folder, signed: err == nil}
	if err := walker.walk(".", nil); err != nil {
		return nil, err
	}
	return walker.files, nil
}

type folderWalker struct {
	collector
	folder fs.FS
	signed bool // a signature covers every file
}

func (w *folderWalker) walk(dir string, above []fs.FileInfo) error {
	self, err := fs.Stat(w.folder, dir)
	if err != nil || slices.ContainsFunc(above, func(info fs.FileInfo) bool { return os.SameFile(info, self) }) {
		return err
	}
	entries, err := fs.ReadDir(w.folder, dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		if strings.HasPrefix(entry.Name(), ".") && !isOPAFile(name) && name != signaturesFile {
			continue
		}
		wanted := w.signed || isOPAFile(name) || isManifestFile(name) || isRegoFile(name) || isKustomization(name)
		info, err := fs.Stat(w.folder, name)
		switch {
		case err != nil && !wanted:
			continue
		case err != nil:
		case info.IsDir():
			err = w.walk(name, append(above, self))
		case wanted && info.Mode().IsRegular():
			err = w.addFile(w.folder, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *collector) addFile(folder fs.FS, name string) error {
	file, err := folder.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(c.add(name, file), file.Close())
}
