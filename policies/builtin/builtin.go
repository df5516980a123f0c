// Package builtin holds the Rego of the policy sets that ship with Postern. It is not part of Postern's Go API.
//
// A rule is one file in the folder of its set, with its test beside it. Adding one needs no Go.
package builtin

import (
	"embed"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"testing/fstest"
)

//go:embed lib baseline restricted harden
var sources embed.FS

// A set is the shared library and the rules of some folders.
type set struct {
	folders []string
	// superseded lists the rules whose fields a stricter rule of the set judges, so that nothing is reported twice.
	superseded []string
}

var sets = map[string]set{
	"baseline": {folders: []string{"lib", "baseline"}},
	"restricted": {
		folders: []string{"lib", "baseline", "restricted"},
		superseded: []string{
			"baseline/capabilities.rego",
			"baseline/host_path.rego",
			"baseline/proc_mount.rego",
			"baseline/seccomp.rego",
		},
	},
	"harden": {folders: []string{"lib", "harden"}},
}

// Names lists the sets in alphabetical order.
func Names() []string {
	return slices.Sorted(maps.Keys(sets))
}

// Set returns the Rego files of the named set, without their tests, and whether there is such a set.
func Set(name string) (fs.FS, bool) {
	chosen, ok := sets[name]
	if !ok {
		return nil, false
	}
	// Reading what is embedded cannot fail.
	files := fstest.MapFS{}
	for _, folder := range chosen.folders {
		entries, _ := sources.ReadDir(folder)
		for _, entry := range entries {
			file := path.Join(folder, entry.Name())
			if strings.HasSuffix(file, "_test.rego") || slices.Contains(chosen.superseded, file) {
				continue
			}
			text, _ := sources.ReadFile(file)
			files[file] = &fstest.MapFile{Data: text}
		}
	}
	return files, true
}
