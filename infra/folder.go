package infra

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/apply"
)

const (
	indexFile   = ".postern-manifests"
	indexFormat = 1

	namespacesFile = "00-namespaces.yaml"
	secretsFile    = "40-secrets.yaml"
	webhooksFile   = "90-webhooks.yaml"
)

// index records which files of a folder are generated, and so may be replaced or removed.
type index struct {
	Format int      `json:"format"`
	Files  []string `json:"files"`
}

// A Folder is where generated files go. It never overwrites a file of the user's.
type Folder struct {
	path    string
	earlier index
}

// OpenFolder reads what an earlier run left in a folder, which need not exist.
func (s *Spec) OpenFolder(name string) (*Folder, error) {
	if err := s.Bundled.CheckOutput(name); err != nil {
		return nil, err
	}
	f := &Folder{path: name}
	text, err := os.ReadFile(f.join(indexFile))
	escapes := func(file string) bool { return !filepath.IsLocal(file) }
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return f, nil
	case err != nil:
		return nil, fault.Invalid.Wrap(err)
	case json.Unmarshal(text, &f.earlier) != nil || slices.ContainsFunc(f.earlier.Files, escapes):
		return nil, fault.Invalid.Errorf("%s is damaged; choose another folder", f.join(indexFile))
	case f.earlier.Format != indexFormat:
		return nil, fault.Invalid.Errorf("%s has format %d, and this Postern reads format %d", f.join(indexFile), f.earlier.Format, indexFormat)
	}
	return f, nil
}

func (f *Folder) join(file string) string { return filepath.Join(f.path, filepath.FromSlash(file)) }

// Lookup finds a Secret among the manifests of the earlier run.
func (f *Folder) Lookup(ref apply.Ref) (*unstructured.Unstructured, error) {
	i := slices.IndexFunc(f.earlier.Files, holdsSecrets)
	if i < 0 {
		return nil, nil
	}
	file := f.join(f.earlier.Files[i])
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fault.Invalid.Errorf(
			"cannot keep the install's secrets: %w; put the file back, or for new secrets choose another folder", err)
	}
	objects, err := decodeObjects(file, text)
	for _, object := range objects {
		if apply.RefOf(object) == ref {
			return object, nil
		}
	}
	return nil, err
}

// PruningNotes warn of the user's namespaces that the earlier run's manifests hold, as those of the first release did.
// Call it before [Folder.Write].
func (f *Folder) PruningNotes() []string {
	var claimed []string
	for _, file := range f.earlier.Files {
		claimed = append(claimed, usersNamespacesIn(f.join(file))...)
	}
	if len(claimed) == 0 {
		return nil
	}
	return []string{"The earlier files held namespaces that are not Postern's, and these do not: " + strings.Join(claimed, ", ") +
		`. A tool that prunes would now delete them. Before it sees these files, follow "Namespaces in earlier manifests" in docs/upgrading.md.`}
}

// usersNamespacesIn finds the namespaces without labels in a generated file. One that cannot be read has none.
func usersNamespacesIn(file string) (names []string) {
	switch filepath.Base(file) {
	case namespacesFile:
		text, _ := os.ReadFile(file)
		objects, _ := decodeObjects(file, text)
		for _, object := range objects {
			if object.GetKind() == "Namespace" && len(object.GetLabels()) == 0 {
				names = append(names, object.GetName())
			}
		}
	case path.Base(moduleFile):
		text, _ := os.ReadFile(file)
		var module struct{ Namespaces []metav1.ObjectMeta }
		_ = yaml.Unmarshal(text, &module) // today's file lists plain names, which do not fit
		for _, namespace := range module.Namespaces {
			if namespace.Name != "" && len(namespace.Labels) == 0 {
				names = append(names, namespace.Name)
			}
		}
	}
	return names
}

func holdsSecrets(file string) bool {
	return path.Base(file) == secretsFile && path.Base(path.Dir(file)) != "templates"
}

// Write stores the files, removes those that the earlier run wrote and this one has not, and lists what it stored.
func (f *Folder) Write(files Files) ([]string, error) {
	names := files.names()
	for _, name := range names {
		if _, err := os.Lstat(f.join(name)); err == nil && !slices.Contains(f.earlier.Files, name) {
			return nil, fault.Invalid.Errorf("%s is in the way, and postern manifests did not write it; choose another folder", f.join(name))
		}
	}
	if slices.ContainsFunc(f.earlier.Files, holdsSecrets) && !slices.ContainsFunc(names, holdsSecrets) {
		return nil, fault.Invalid.Errorf("%s holds the secrets of another format, which would be lost; choose another folder", f.path)
	}
	// The index names a file before it exists, so that a run that stops halfway can be repeated.
	if err := f.writeIndex(sets.List(sets.New(names...).Insert(f.earlier.Files...))); err != nil {
		return nil, fault.Unavailable.Wrap(err)
	}
	for _, name := range names {
		if err := f.writeFile(name, files[name]); err != nil {
			return nil, fault.Unavailable.Wrap(err)
		}
	}
	for name := range sets.New(f.earlier.Files...).Delete(names...) {
		if err := os.Remove(f.join(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fault.Unavailable.Wrap(err)
		}
	}
	return names, fault.Unavailable.Wrap(f.writeIndex(names))
}

func (f *Folder) writeIndex(names []string) error {
	text, err := json.MarshalIndent(index{Format: indexFormat, Files: names}, "", "  ")
	if err != nil {
		return err
	}
	return f.writeFile(indexFile, append(text, '\n'))
}

// writeFile replaces a file whole, so that a full disk cannot destroy the only copy of the secrets.
func (f *Folder) writeFile(name string, content []byte) error {
	mode := fs.FileMode(0o644)
	switch {
	case bytes.HasPrefix(content, []byte("#!")):
		mode = 0o755
	case isConfidential(name, content):
		mode = 0o600
	}
	file := f.join(name)
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(file+".tmp", content, mode); err != nil {
		return fmt.Errorf("write %s: %w", name, err)
	}
	return os.Rename(file+".tmp", file)
}

// isConfidential is true of manifests that hold Secrets, and of the webhooks', whose path holds a secret.
// It is never true of the functions' code, which Lambda must be able to read.
func isConfidential(name string, content []byte) bool {
	isManifest := bytes.HasPrefix(content, []byte(generated))
	return isManifest && (path.Base(name) == webhooksFile || bytes.Contains(content, []byte("\nkind: Secret\n")))
}
