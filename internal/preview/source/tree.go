package source

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
)

// files is where manifests come from. Names are clean, relative and slashed.
type files interface {
	typeOf(name string) fileType
	read(name string) ([]byte, error)
	// list gives the sorted base names in a folder.
	list(folder string) ([]string, error)
}

type fileType int

const (
	missing fileType = iota
	regular
	folder
)

// A Tree is a set of files. Most of a large archive's are on disk, until [Tree.Close].
type Tree struct {
	contents map[string][]byte
	// unreadable says why a file of an archive was left out.
	unreadable map[string]error
	folders    map[string]map[string]bool
	// spool has the files of an archive whose contents are nil.
	spool spool
}

func newTree() *Tree {
	return &Tree{contents: map[string][]byte{}, unreadable: map[string]error{}, folders: map[string]map[string]bool{".": {}}}
}

// add stores a file under a clean name, and lists it in each folder above it.
func (t *Tree) add(name string, data []byte) error {
	if t.typeOf(name) != missing {
		return fault.Invalid.Errorf("%s: two files, or a file and a folder, have this name", name)
	}
	t.contents[name] = data
	for child := name; child != "."; child = path.Dir(child) {
		parent := path.Dir(child)
		if t.typeOf(parent) == regular {
			return fault.Invalid.Errorf("%s: a file and a folder have this name", parent)
		}
		siblings, known := t.folders[parent]
		if known {
			siblings[path.Base(child)] = true
			break
		}
		if len(t.folders) >= MaxArchiveEntries {
			return fault.TooLarge.Errorf("the files are in more than %d folders", MaxArchiveEntries)
		}
		t.folders[parent] = map[string]bool{path.Base(child): true}
	}
	return nil
}

func (t *Tree) typeOf(name string) fileType {
	if _, isFile := t.contents[name]; isFile {
		return regular
	}
	if t.folders[name] != nil {
		return folder
	}
	return missing
}

func (t *Tree) read(name string) ([]byte, error) {
	if t.typeOf(name) != regular {
		return nil, notFound(name)
	}
	if t.spool.has(name) {
		return t.spool.read(name)
	}
	return t.contents[name], t.unreadable[name]
}

func (t *Tree) list(name string) ([]string, error) {
	return slices.Sorted(maps.Keys(t.folders[name])), nil
}

func notFound(name string) error {
	return fault.Invalid.Errorf("%s: no such file or folder", name)
}

// cleanName refuses a name that is not inside the set of files.
func cleanName(name string) (string, error) {
	const maxLength = 1024
	clean := path.Clean(strings.ReplaceAll(name, `\`, "/"))
	switch {
	case len(name) > maxLength:
		return "", fault.TooLarge.Errorf("%.60q…: a file's name is longer than %d bytes", name, maxLength)
	case !fs.ValidPath(clean) || strings.ContainsFunc(clean, func(r rune) bool { return r < ' ' }):
		return "", fault.Invalid.Errorf("%q: a file's name must be relative, and stay inside the set of files", name)
	}
	return clean, nil
}

// A loader reads files, and holds their total to MaxFiles and MaxBytes. It counts a file each time
// that it is read, which also stops kustomizations that include each other's bases over and over.
type loader struct {
	files        files
	count, bytes int
	aliases      document.Budget
	// kept, if it is not nil, gets a copy of every file.
	kept map[string][]byte
	// visited, if it is not nil, gets every folder that was looked at.
	visited map[string]bool
}

func (l *loader) parser() document.Parser { return document.Parser{Budget: &l.aliases} }

// chartParser takes the last of a repeated key, as many published charts expect.
func (l *loader) chartParser() document.Parser {
	return document.Parser{Budget: &l.aliases, LastKeyWins: true}
}

func (l *loader) typeOf(name string) fileType {
	found := l.files.typeOf(name)
	if found == folder && l.visited != nil {
		l.visited[name] = true
	}
	return found
}

func (l *loader) read(name string) ([]byte, error) {
	data, err := l.files.read(name)
	if err != nil {
		return nil, err
	}
	return data, l.record(name, data)
}

func (l *loader) record(name string, data []byte) error {
	l.count++
	l.bytes += len(data)
	if l.kept != nil {
		l.kept[name] = data
	}
	switch {
	case l.count > MaxFiles:
		return fault.TooLarge.Errorf("the manifests take more than %d files", MaxFiles)
	case l.bytes > MaxBytes:
		return fault.TooLarge.Errorf("the manifests are larger than %d MiB", MaxBytes>>20)
	}
	return nil
}
