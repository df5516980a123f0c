package bundle

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview/source"
)

// builtFile holds, in a packed bundle, what kustomizations made.
const builtFile = "kustomized.json"

func isKustomization(name string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(name))
}

// IsOutside reports whether a file is not in its source's folder, and is there only for a kustomization to read.
func IsOutside(name string) bool { return strings.HasPrefix(name, "../") }

// kustomizationOver gives the outermost kustomization in a folder that holds the file, or "".
func (f Files) kustomizationOver(name string) (outermost string) {
	for dir := name; dir != "."; {
		dir = path.Dir(dir)
		for _, base := range konfig.RecognizedKustomizationFileNames() {
			if _, found := f[path.Join(dir, base)]; found {
				outermost = path.Join(dir, base)
			}
		}
	}
	return outermost
}

// follow visits a kustomization, and what it and its bases may refer to. Read gives a file's content, or false if there is none.
// Any text is tried as a path, so that this needs no list of Kustomize's fields.
func follow(kustomization string, seen map[string]bool, read func(name string) ([]byte, bool)) {
	if seen[kustomization] {
		return
	}
	content, found := read(kustomization)
	if !found {
		return
	}
	seen[kustomization] = true

	docs, _ := document.Parse(kustomization, content) // building it reports the error
	for _, doc := range docs {
		for _, reference := range references(doc.Value) {
			name := path.Join(path.Dir(kustomization), reference)
			if _, isFile := read(name); isFile {
				seen[name] = true
				continue
			}
			for _, base := range konfig.RecognizedKustomizationFileNames() {
				follow(path.Join(name, base), seen, read)
			}
		}
	}
}

func references(value any) []string {
	var all []string
	switch value := value.(type) {
	case string:
		name := value[strings.Index(value, "=")+1:] // a generator's files may be KEY=PATH
		if !path.IsAbs(name) && !strings.Contains(name, "\n") {
			all = append(all, name)
		}
	case []any:
		for _, item := range value {
			all = append(all, references(item)...)
		}
	case map[string]any:
		for _, item := range value {
			all = append(all, references(item)...)
		}
	}
	return all
}

// addReferenced reads what a folder's kustomizations need beyond its YAML: bases outside it, and generators' files.
func (c *collector) addReferenced(folder string) error {
	var errs []error
	read := func(name string) ([]byte, bool) {
		if content, found := c.files[name]; found {
			return content, true
		}
		// Not filepath.Join, which would take ".." off a folder that is a link.
		local := folder + string(filepath.Separator) + filepath.FromSlash(name)
		if info, err := os.Stat(local); err != nil || !info.Mode().IsRegular() {
			return nil, false
		}
		file, err := os.Open(local)
		if err == nil {
			err = errors.Join(c.add(name, file), file.Close())
		}
		errs = append(errs, err)
		return c.files[name], err == nil
	}

	seen := map[string]bool{}
	for _, name := range c.files.paths() {
		if isKustomization(name) && c.files.kustomizationOver(name) == name {
			follow(name, seen, read)
		}
	}
	return errors.Join(errs...)
}

// build adds what a kustomization makes, and notes the files below it that it does not use.
func (b *Bundle) build(kustomization string, files Files, keep func(document.Document) bool) error {
	used := map[string]bool{}
	follow(kustomization, used, func(name string) ([]byte, bool) {
		content, found := files[name]
		return content, found
	})
	docs, err := b.kustomize(kustomization, files)
	if err != nil {
		return err
	}
	for _, doc := range docs {
		b.built[doc.File] = true
	}
	b.addDocuments(docs, keep)

	for _, name := range files.paths() {
		if !used[name] && !IsOutside(name) && isManifestFile(name) && files.kustomizationOver(name) == kustomization {
			unlisted, _ := document.Parse(b.display(name), files[name]) // it is not loaded, so it may be broken
			b.Unlisted[b.display(kustomization)] = append(b.Unlisted[b.display(kustomization)], document.Flatten(unlisted)...)
		}
	}
	return nil
}

// kustomize builds as for manifests. Each document keeps the file and the lines of the one that it began as.
func (b *Bundle) kustomize(kustomization string, files Files) ([]document.Document, error) {
	// An upload's names cannot start with "..", so the folder is put as deep as they need.
	root := placeholderFolder
	for name := range files {
		for !fs.ValidPath(path.Join(root, name)) {
			root += "/" + placeholderFolder
		}
	}
	upload := source.Upload{BinaryFiles: map[string][]byte{}, Paths: []string{path.Join(root, path.Dir(kustomization))}}
	names := map[string]string{}
	for name, content := range files {
		upload.BinaryFiles[path.Join(root, name)], names[path.Join(root, name)] = content, name
	}

	// A build has a time limit of its own, and its result serves every request, not only one that may be waiting.
	objects, err := upload.Load(context.Background(), source.Options{})
	if err != nil {
		message := strings.NewReplacer("/"+root+"/", b.display(""), root+"/", b.display(""), root, b.Source, placeholderFolder+"/", "")
		return nil, fault.KindOf(err).Errorf("%s", message.Replace(err.Error()))
	}

	docs := make([]document.Document, len(objects))
	written := map[string][]document.Document{}
	for i, object := range objects {
		name, known := names[object.Origin.File]
		if !known {
			name = kustomization
		}
		if written[name] == nil {
			parsed, _ := document.Parse(b.display(name), files[name]) // the build has read it
			written[name] = document.Flatten(parsed)
		}
		docs[i] = document.Document{File: b.display(name), Line: max(object.Origin.Line, 1)}
		if at := slices.IndexFunc(written[name], func(doc document.Document) bool { return doc.Line == object.Origin.Line }); at >= 0 {
			docs[i] = written[name][at]
		}
		docs[i].Value = object.Content
	}
	return docs, nil
}

const placeholderFolder = "(policies)"
