package source

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"unicode/utf8"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/plan"
)

// An Upload is a set of files as a request carries it.
type Upload struct {
	Files       map[string]string `json:"files,omitempty" doc:"the manifests, as text by file name"`
	BinaryFiles map[string][]byte `json:"binaryFiles,omitempty" doc:"files that are not UTF-8 text, such as a packed subchart, as base64 by file name"`
	Paths       []string          `json:"paths,omitempty" doc:"the files and folders to deploy; the others are there for Kustomize or Helm to read. Unless set, all of them"`
}

// IsZero reports whether there are no files.
func (u Upload) IsZero() bool { return len(u.Files)+len(u.BinaryFiles) == 0 }

// Load reads the upload's objects.
func (u Upload) Load(ctx context.Context, options Options) ([]plan.Object, error) {
	tree, err := u.tree()
	if err != nil {
		return nil, err
	}
	paths := slices.DeleteFunc(slices.Clone(u.Paths), func(name string) bool { return excludedUnder(options.Exclude, options.Folder, name) })
	if len(paths) == 0 && len(u.Paths) > 0 {
		return nil, fault.Invalid.Errorf("no objects: the blueprint's exclude covers every path")
	}
	return tree.Load(ctx, paths, options)
}

func (u Upload) tree() (*Tree, error) {
	contents := make(map[string][]byte, len(u.Files))
	for name, text := range u.Files {
		contents[name] = []byte(text)
	}
	tree, limits := newTree(), &loader{}
	for _, set := range []map[string][]byte{contents, u.BinaryFiles} {
		for _, given := range slices.Sorted(maps.Keys(set)) {
			if err := limits.record(given, set[given]); err != nil {
				return nil, err
			}
			name, err := cleanName(given)
			if err != nil {
				return nil, err
			}
			if err := tree.add(name, set[given]); err != nil {
				return nil, err
			}
		}
	}
	return tree, nil
}

func (u *Upload) add(name string, data []byte) {
	if utf8.Valid(data) && !bytes.Contains(data, []byte{0}) {
		u.Files[name] = string(data)
	} else {
		u.BinaryFiles[name] = data
	}
}
