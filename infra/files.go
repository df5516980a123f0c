package infra

import (
	"maps"
	"path"
	"slices"
)

// Files are contents by slash-separated path.
type Files map[string][]byte

func (f Files) names() []string { return slices.Sorted(maps.Keys(f)) }

func (f Files) under(folder string) Files {
	moved := Files{}
	for name, content := range f {
		moved[path.Join(folder, name)] = content
	}
	return moved
}
