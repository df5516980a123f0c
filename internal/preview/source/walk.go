package source

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"sigs.k8s.io/kustomize/api/konfig"

	"postern.dev/postern/internal/fault"
)

const (
	chartFile = "Chart.yaml"
	// maxFolderDepth also ends a loop of links.
	maxFolderDepth = 40
)

type format int

const (
	plain format = iota
	kustomization
	chart
)

// An entry is a file, or a folder that a tool renders as a whole.
type entry struct {
	name   string
	format format
}

// findEntries lists the entries at name. Messages and patterns use typed, the path as its user wrote it.
// A file that is named directly is read whatever it is called, unless a pattern excludes it.
func findEntries(from files, name, typed string, exclude []string) ([]entry, error) {
	if err := CheckPatterns(exclude); err != nil {
		return nil, err
	}
	switch from.typeOf(name) {
	case missing:
		return nil, notFound(typed)
	case regular:
		if excluded(exclude, path.Dir(typed), path.Base(typed)) {
			return nil, nil
		}
		if base := path.Base(name); base != chartFile && !isKustomization(base) {
			return []entry{{name, plain}}, nil
		}
		name = path.Dir(name)
	}
	w := walker{from: from, typed: typed, exclude: exclude}
	err := w.walk(name, ".")
	if err == nil && len(w.entries) == 0 && w.jsonnet != "" {
		return nil, errJsonnet(path.Join(typed, w.jsonnet))
	}
	return w.entries, err
}

// CheckPatterns reports the first exclusion that is not a valid pattern.
func CheckPatterns(patterns []string) error {
	for _, pattern := range patterns {
		if !doublestar.ValidatePattern(filepath.ToSlash(pattern)) {
			return fault.Invalid.Errorf("exclude: %q is not a valid pattern", pattern)
		}
	}
	return nil
}

type walker struct {
	from    files
	typed   string
	exclude []string
	entries []entry
	folders int
	// jsonnet is the first Jsonnet file that was passed over.
	jsonnet string
}

func (w *walker) walk(name, relative string) error {
	w.folders++
	if w.folders > MaxFiles || strings.Count(relative, "/") > maxFolderDepth {
		return fault.TooLarge.Errorf("%s: more than %d folders, or folders more than %d deep", w.typed, MaxFiles, maxFolderDepth)
	}
	children, err := w.from.list(name)
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(children, isKustomization):
		w.entries = append(w.entries, entry{name, kustomization})
		return nil
	case slices.Contains(children, chartFile):
		w.entries = append(w.entries, entry{name, chart})
		return nil
	}
	for _, base := range children {
		child, relative := path.Join(name, base), path.Join(relative, base)
		switch {
		case strings.HasPrefix(base, "."), excluded(w.exclude, w.typed, relative):
		case w.from.typeOf(child) == folder:
			if err := w.walk(child, relative); err != nil {
				return err
			}
		case isJsonnet(base):
			w.jsonnet = cmp.Or(w.jsonnet, relative)
		case isManifest(base):
			w.entries = append(w.entries, entry{child, plain})
		}
	}
	return nil
}

// excluded tries each pattern on the base name, on the path inside the given
// folder, and on the path as its user would type it.
func excluded(patterns []string, folder, relative string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		pattern = path.Clean(filepath.ToSlash(pattern))
		return doublestar.MatchUnvalidated(pattern, path.Base(relative)) ||
			doublestar.MatchUnvalidated(pattern, relative) ||
			doublestar.MatchUnvalidated(pattern, path.Join(folder, relative))
	})
}

// excludedUnder reports whether a walk of a folder would pass over a name that is in it.
func excludedUnder(patterns []string, folder, name string) bool {
	relative, inside := below(path.Clean(folder), path.Clean(name))
	for ; inside && relative != "."; relative = path.Dir(relative) {
		if excluded(patterns, folder, relative) {
			return true
		}
	}
	return false
}

func isKustomization(base string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), base)
}

func isManifest(base string) bool {
	extension := strings.ToLower(path.Ext(base))
	isSettings := base == "postern.yaml" || strings.HasPrefix(base, "jsonnetfile.")
	return !isSettings && (extension == ".yaml" || extension == ".yml" || extension == ".json")
}
