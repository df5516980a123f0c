package importer

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/fault"
)

// CheckFolder refuses a folder that holds anything, for an import could overwrite it or be mixed up with it.
func CheckFolder(folder string) error {
	entries, err := os.ReadDir(folder)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fault.Invalid.Wrap(err)
	case len(entries) > 0:
		return fault.Invalid.Errorf("%s is not empty: import into a new folder", folder)
	}
	return nil
}

// Write makes the folder if need be: in it are one folder for each template, and a file for each other sort of object.
func (im *Import) Write(folder string) error {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	for name, objects := range im.files {
		if err = writeObjects(root, filepath.FromSlash(name), objects); err != nil {
			break
		}
	}
	return errors.Join(err, root.Close())
}

func writeObjects(root *os.Root, name string, objects []object) error {
	documents := make([][]byte, len(objects))
	for i, o := range objects {
		var err error
		if documents[i], err = yaml.Marshal(o.Object); err != nil {
			return fmt.Errorf("%s %s: %w", o.GetKind(), o.GetName(), err)
		}
	}
	if err := root.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	return root.WriteFile(name, bytes.Join(documents, []byte("---\n")), 0o644)
}
