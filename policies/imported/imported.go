// Package imported holds what the importers of every dialect share: the [Folder] that they write, and their remarks.
package imported

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/object"
)

// A Remark is about one object of the cluster.
type Remark struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// About makes a remark.
func About(u *unstructured.Unstructured, reason string) Remark {
	return Remark{Kind: u.GetKind(), Name: u.GetName(), Reason: reason}
}

// AsWritten copies an object without what the cluster added to it.
func AsWritten(stored *unstructured.Unstructured) *unstructured.Unstructured {
	written := &unstructured.Unstructured{Object: object.Copy(stored.Object)}
	delete(written.Object, "status")
	delete(written.Object, "metadata")
	written.SetName(stored.GetName())
	written.SetNamespace(stored.GetNamespace())
	written.SetLabels(stored.GetLabels())
	annotations := stored.GetAnnotations()
	delete(annotations, "kubectl.kubernetes.io/last-applied-configuration")
	if len(annotations) > 0 {
		written.SetAnnotations(annotations)
	}
	return written
}

// A Folder holds the objects of each file, by a path with slashes.
type Folder map[string][]*unstructured.Unstructured

// Add puts objects at the end of a file.
func (f Folder) Add(file string, objects ...*unstructured.Unstructured) {
	f[file] = append(f[file], objects...)
}

// CheckFolder refuses a folder that holds anything, for an import could overwrite it or be mixed up with it.
func CheckFolder(path string) error {
	entries, err := os.ReadDir(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fault.Invalid.Wrap(err)
	case len(entries) > 0:
		return fault.Invalid.Errorf("%s is not empty: import into a new folder", path)
	}
	return nil
}

// Write makes the folder if need be, and writes nothing outside it.
func (f Folder) Write(path string) error {
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(path)
	if err != nil {
		return err
	}
	for name, objects := range f {
		if err = writeObjects(root, filepath.FromSlash(name), objects); err != nil {
			break
		}
	}
	return errors.Join(err, root.Close())
}

func writeObjects(root *os.Root, name string, objects []*unstructured.Unstructured) error {
	documents := make([][]byte, len(objects))
	for i, u := range objects {
		var err error
		if documents[i], err = yaml.Marshal(u.Object); err != nil {
			return fmt.Errorf("%s %s: %w", u.GetKind(), u.GetName(), err)
		}
	}
	if err := root.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	return root.WriteFile(name, bytes.Join(documents, []byte("---\n")), 0o644)
}
