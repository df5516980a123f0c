package forgetest

import (
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"strings"

	"postern.dev/postern/internal/document/archive"
)

// archive answers as git archive does: with a pax header, then one top folder.
func (r *Repo) archive(ref string) reply {
	commit, found := r.resolve(ref)
	if !found {
		return notFound()
	}
	top := strings.ReplaceAll(r.Name, "/", "-") + "-" + commit[:7] + "/"
	files := []archive.File{{Name: top, Mode: 0o775}}
	for _, name := range slices.Sorted(maps.Keys(r.commits[commit])) {
		if r.commits[commit].exportIgnores(name) {
			continue
		}
		content, isLink := strings.CutPrefix(r.commits[commit][name], Link)
		file := archive.File{Name: top + name, Mode: 0o664, Content: []byte(content)}
		if isLink {
			file.Mode |= fs.ModeSymlink
		}
		files = append(files, file)
	}
	packed, err := archive.TarGz(files, archive.Options{Comment: commit})
	r.forge.check(err)
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(packed) } // net/http names the type: application/x-gzip
}

// exportIgnores knows only lines such as "/deploy export-ignore", in the topmost .gitattributes.
func (f Files) exportIgnores(name string) bool {
	for line := range strings.Lines(f[".gitattributes"]) {
		path, ignored := strings.CutSuffix(strings.TrimSpace(line), " export-ignore")
		if ignored && strings.HasPrefix("/"+name+"/", path+"/") {
			return true
		}
	}
	return false
}
