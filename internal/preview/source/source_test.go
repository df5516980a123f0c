package source_test

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"postern.dev/postern/internal/document/archive"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/plan"
)

type files = map[string]string

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

func utf16(t *testing.T, text string) string {
	t.Helper()
	encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
	must.Succeed(t, err)
	return encoded
}

// checkout writes files to a new folder, and works there.
func checkout(t *testing.T, contents files) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range contents {
		must.Succeed(t, os.MkdirAll(filepath.Dir(name), 0o700))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			must.Succeed(t, os.Symlink(target, name))
		} else {
			must.Succeed(t, os.WriteFile(name, []byte(text), 0o600))
		}
	}
}

func wantObjects(t *testing.T, objects []plan.Object, err error, want ...string) {
	t.Helper()
	must.Succeed(t, err)
	var got []string
	for _, object := range objects {
		got = append(got, object.Origin.String()+" "+object.Content["metadata"].(map[string]any)["name"].(string))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatal(diff)
	}
}

func wantJSON(t *testing.T, value any, want string) {
	t.Helper()
	if got, err := json.Marshal(value); err != nil || string(got) != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}

func wantError(t *testing.T, err error, kind fault.Kind, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || fault.KindOf(err) != kind {
		t.Errorf("got %s: %v\nwant %s: %s", fault.KindOf(err), err, kind, want)
	}
}

func TestAFolderAsPeopleKeepOne(t *testing.T) {
	checkout(t, files{
		"deploy/README.md": "# Notes", "deploy/.github/ci.yaml": "on: push", "deploy/postern.yaml": "version: 1", "deploy/empty.yaml": "",
		"deploy/B.YML": utf16(t, configMap("b")), "deploy/a.yaml": "---\n---\n" + configMap("a"),
		"deploy/sub/c.json":        `{"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": {"name": "c"}}]}`,
		"deploy/sub/x.values.yaml": "a: b", "deploy/old/d.yaml": "broken: [", "named.txt": configMap("named"),
		"deploy/k/kustomization.yaml": "resources: [used.yaml]", "deploy/k/used.yaml": configMap("used"),
		"deploy/k/unused.yaml": configMap("unused"),
	})
	objects, err := source.Read(t.Context(), []string{"./deploy/", "deploy/a.yaml", "named.txt", "-"}, strings.NewReader(configMap("piped")),
		source.Options{Exclude: []string{"*.values.yaml", "deploy/old/"}})
	wantObjects(t, objects, err,
		"deploy/B.YML:1 b", "deploy/a.yaml:3 a", "deploy/k/used.yaml:1 used", "deploy/sub/c.json:1 c",
		"named.txt:1 named", "(standard input):1 piped")
}

func TestAFileOutsideTheWorkingDirectoryIsShownAsItWasNamed(t *testing.T) {
	checkout(t, files{
		"web.yaml": configMap("web"), "overlay/kustomization.yaml": "resources: [../base]",
		"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": configMap("a"),
	})
	absolute := must.Get(filepath.EvalSymlinks(must.Get(filepath.Abs("web.yaml"))(t)))(t)
	t.Chdir("overlay")
	for path, want := range map[string]string{
		"../web.yaml": "../web.yaml:1 web", ".": "../base/a.yaml:1 a", absolute: absolute + ":1 web",
	} {
		objects, err := source.Read(t.Context(), []string{path}, nil, source.Options{})
		wantObjects(t, objects, err, want)
	}
}

func TestTheTestsOfPoliciesAreNotManifests(t *testing.T) {
	checkout(t, files{
		"web.yaml":                   configMap("web"),
		"policies/team_test.yaml":    "{apiVersion: test.postern.dev/v1, kind: Test, metadata: {name: team}}",
		"policies/suite.yaml":        "{apiVersion: test.gatekeeper.sh/v1alpha1, kind: Suite}",
		"policies/kyverno-test.yaml": "{apiVersion: cli.kyverno.io/v1alpha1, kind: Test}",
	})
	objects, err := source.Read(t.Context(), []string{"."}, nil, source.Options{})
	wantObjects(t, objects, err, "web.yaml:1 web")

	_, err = source.Read(t.Context(), []string{"policies"}, nil, source.Options{})
	wantError(t, err, fault.Invalid, "no objects in policies")
}

func TestBadPaths(t *testing.T) {
	checkout(t, files{
		"outside.yaml": configMap("outside"), "repo/.git/config": "token", "repo/docs/README.md": "",
		"repo/out/a.yaml": "-> ../../outside.yaml", "repo/git/a.yaml": "-> ../.git/config", "repo/loop/again": "-> .",
		"repo/above": "-> ..", "repo/alias": "-> docs",
		"repo/bad/a.yaml": "a: [", "repo/bad/b.yaml": "\napiVersion: v1", "repo/comments.yaml": "# nothing",
		"repo/k/kustomization.yaml":  "configMapGenerator: [{name: a, files: [../.git/config]}]",
		"repo/up/kustomization.yaml": "resources: [../../outside.yaml]", "plain/kustomization.yaml": "resources: [../outside.yaml]",
	})
	for path, want := range map[string]string{
		"missing":            "missing: no such file or folder",
		"repo/docs":          "no objects in repo/docs",
		"repo/comments.yaml": "no objects in repo/comments.yaml",
		"repo/bad": "repo/bad/a.yaml:1: invalid YAML: did not find expected node content\n" +
			"repo/bad/b.yaml:2: the object has no kind",
		"repo/out":                "repo/out/a.yaml: it leads outside the repository's files",
		"repo/git":                "repo/git/a.yaml: it leads outside the repository's files",
		"repo/k":                  "repo/.git/config: it leads outside the repository's files",
		"repo/up":                 "outside.yaml: it leads outside the repository's files",
		"repo/out/a.yaml":         "repo/out/a.yaml: a link on this path leads outside the repository's files",
		"repo/git/a.yaml":         "a link on this path leads outside",
		"repo/above":              "a link on this path leads outside",
		"repo/above/outside.yaml": "a link on this path leads outside",
		"repo/alias":              "no objects in repo/alias",
		"plain":                   "is not in or below",
		"repo/loop":               "no objects in repo/loop",
	} {
		_, err := source.Read(t.Context(), []string{path}, nil, source.Options{})
		wantError(t, err, fault.Invalid, want)
	}
}

func TestAnUploadHoldsOnlyWhatWasReadAndSurvivesJSON(t *testing.T) {
	checkout(t, files{
		".git/HEAD": "", "secret.env": "A=b",
		"apps/overlay/kustomization.yaml": "resources: [../../apps/base]\nnamePrefix: pr-",
		"apps/base/kustomization.yaml":    "resources: [a.yaml]", "apps/base/a.yaml": utf16(t, configMap("a")), "apps/base/unused.yaml": "",
	})
	t.Chdir("apps/overlay")
	upload, err := source.Collect(t.Context(), []string{"."}, nil, nil)
	must.Succeed(t, err)
	if len(upload.Files) != 2 || len(upload.BinaryFiles) != 1 {
		t.Errorf("uploaded %v", upload)
	}
	encoded, err := json.Marshal(upload)
	must.Succeed(t, err)
	var received source.Upload
	must.Succeed(t, json.Unmarshal(encoded, &received))
	objects, err := received.Load(t.Context(), source.Options{})
	wantObjects(t, objects, err, "apps/base/a.yaml:1 pr-a")
}

func TestExcludeHoldsForNamedFilesAndForUploads(t *testing.T) {
	checkout(t, files{
		"test/deploy/a.yaml": configMap("a"), "test/deploy/a.values.yaml": "a: b", "test/deploy/old/b.yaml": "a: b",
		"test/deploy/test/kustomization.yaml": "resources: [c.yaml]", "test/deploy/test/c.yaml": configMap("c"),
	})
	options := source.Options{Exclude: []string{"*.values.yaml", "old/**", "test"}, Folder: "test/deploy/"}
	objects, err := source.Read(t.Context(), []string{"test/deploy/a.yaml", "test/deploy/a.values.yaml"}, nil, options)
	wantObjects(t, objects, err, "test/deploy/a.yaml:1 a")

	upload, err := source.Collect(t.Context(), []string{"test/deploy"}, nil, nil)
	must.Succeed(t, err)
	objects, err = upload.Load(t.Context(), options)
	wantObjects(t, objects, err, "test/deploy/a.yaml:1 a")
	_, err = upload.Load(t.Context(), source.Options{Exclude: []string{"test"}})
	wantError(t, err, fault.Invalid, "the blueprint's exclude covers every path")
}

func TestFilesShareOneLimitOnAliases(t *testing.T) {
	aliased := "a: &a [" + strings.Repeat("x,", 250) + "]\nb: [" + strings.Repeat("*a,", 250) + "]\n"
	upload := source.Upload{Files: files{"a.yaml": configMap("a") + aliased, "b.yaml": configMap("b") + aliased}}
	_, err := upload.Load(t.Context(), source.Options{})
	wantError(t, err, fault.TooLarge, "b.yaml:6: aliases expand to more than")
}

func TestBadUploads(t *testing.T) {
	for _, test := range []struct {
		upload source.Upload
		kind   fault.Kind
		want   string
	}{
		{source.Upload{}, fault.Invalid, "no objects in the files"},
		{source.Upload{Files: files{"../a.yaml": ""}}, fault.Invalid, `"../a.yaml": a file's name must be relative`},
		{source.Upload{Files: files{"/a.yaml": ""}}, fault.Invalid, `"/a.yaml": a file's name must be relative`},
		{source.Upload{Files: files{"a.yaml": "", "./a.yaml": ""}}, fault.Invalid, "a.yaml: two files"},
		{source.Upload{Files: files{"a": "", "a/b.yaml": ""}}, fault.Invalid, "a: a file and a folder"},
		{source.Upload{Files: files{"a.yaml": ""}, Paths: []string{"deploy"}}, fault.Invalid, "deploy: no such file or folder"},
		{source.Upload{BinaryFiles: map[string][]byte{"a.yaml": make([]byte, source.MaxBytes+1)}}, fault.TooLarge, "larger than 32 MiB"},
	} {
		_, err := test.upload.Load(t.Context(), source.Options{})
		wantError(t, err, test.kind, test.want)
	}
}

func pack(t testing.TB, contents files) []byte {
	t.Helper()
	var entries []archive.File
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		content, isLink := strings.CutPrefix(contents[name], "-> ")
		entry := archive.File{Name: name, Content: []byte(content)}
		if isLink {
			entry.Mode = fs.ModeSymlink
		}
		entries = append(entries, entry)
	}
	return must.Get(archive.TarGz(entries, archive.Options{Comment: "8202758"}))(t)
}

func TestArchive(t *testing.T) {
	packed := pack(t, files{
		"top/deploy/a.yaml": configMap("a"), "top/linked/a.yaml": "-> ../deploy/a.yaml",
		"top/huge.yaml": strings.Repeat(" ", source.MaxArchiveFileBytes+1),
	})
	tree, err := source.FromArchive(t.Context(), bytes.NewReader(packed))
	must.Succeed(t, err)
	objects, err := tree.Load(t.Context(), []string{"deploy/"}, source.Options{})
	wantObjects(t, objects, err, "deploy/a.yaml:1 a")
	_, err = tree.Load(t.Context(), []string{"linked"}, source.Options{})
	wantError(t, err, fault.Invalid, "linked/a.yaml: links in a repository are not followed")
	_, err = tree.Load(t.Context(), []string{"huge.yaml"}, source.Options{})
	wantError(t, err, fault.TooLarge, "huge.yaml: larger than 4 MiB")

	_, err = source.FromArchive(t.Context(), bytes.NewReader(packed[:len(packed)-4]))
	wantError(t, err, fault.Unavailable, "reading the archive: unexpected EOF")
	_, err = source.FromArchive(t.Context(), bytes.NewReader(pack(t, files{"top/../../a.yaml": ""})))
	wantError(t, err, fault.Invalid, "leads out of it")
}

func TestArchiveLimits(t *testing.T) {
	const mib = 1 << 20
	noise := make([]byte, mib)
	_, err := rand.NewChaCha8([32]byte{}).Read(noise)
	must.Succeed(t, err)
	packed := pack(t, files{"top/noise": string(noise), "top/blank": strings.Repeat(" ", source.MaxArchiveFileBytes+1)})
	const entries = 3 // With the global header.
	_, err = source.FromArchiveWithin(bytes.NewReader(packed), 2*mib, 6*mib, entries)
	must.Succeed(t, err)
	for want, limits := range map[string][3]int{
		"the archive is larger than 1 MiB":          {mib, 6 * mib, entries},
		"the unpacked archive is larger than 5 MiB": {2 * mib, 5 * mib, entries},
		"the archive has more than 2 entries":       {2 * mib, 6 * mib, entries - 1},
	} {
		_, err := source.FromArchiveWithin(bytes.NewReader(packed), limits[0], limits[1], limits[2])
		wantError(t, err, fault.TooLarge, want)
	}
}

func FuzzFromArchive(f *testing.F) {
	f.Add(pack(f, files{"top/a.yaml": configMap("a"), "top/b": "-> a.yaml"}))
	f.Add([]byte("<html>maintenance</html>"))
	f.Fuzz(func(t *testing.T, packed []byte) {
		if _, err := source.FromArchive(t.Context(), bytes.NewReader(packed)); fault.KindOf(err) == fault.Internal {
			t.Errorf("an error of no kind: %v", err)
		}
	})
}
