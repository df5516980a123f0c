package capabilities_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

// run gives a program's output, and stops the test if it fails.
func run(t *testing.T, dir string, environment []string, program string, arguments ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, arguments...)
	command.Dir, command.Env = dir, append(os.Environ(), environment...)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v: %s", program, strings.Join(arguments, " "), err, output)
	}
	return strings.TrimSpace(string(output))
}

// commitAs commits all that a folder holds to a bare repository, tags it, and gives the commit.
func commitAs(t *testing.T, repository, folder, tag string) string {
	t.Helper()
	git := func(arguments ...string) string {
		environment := []string{"GIT_DIR=" + repository, "GIT_WORK_TREE=" + folder, "GIT_CONFIG_GLOBAL=" + os.DevNull}
		return run(t, folder, environment, "git", arguments...)
	}
	if _, err := os.Stat(repository); err != nil {
		run(t, folder, nil, "git", "init", "--quiet", "--bare", repository)
	}
	git("add", "--all")
	git("-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message", tag)
	git("tag", tag)
	return git("rev-parse", "HEAD")
}

func TestInitWritesAModuleThatNeedsNothingOutsideItself(t *testing.T) {
	t.Parallel()
	p, checkout := harness.New(t), sandboxtest.Repository(t)
	repository := filepath.Join(t.TempDir(), "postern.git")
	commitAs(t, repository, checkout, "v1")
	p.Run(t, "init", "My Rails", "--git", "file://"+repository, "--ref", "v1").Expect(t, 0, "main.go", "go test")
	dir := filepath.Join(p.Dir, "moved")
	must.Succeed(t, os.Rename(filepath.Join(p.Dir, "My Rails"), dir))
	must.Succeed(t, os.RemoveAll(repository))
	p.Run(t, "test", filepath.Join(dir, "policies")).Expect(t, 0, "2 passed, 0 failed")
	p.Run(t, "config", "--config", filepath.Join(dir, "postern.yaml")).Expect(t, 0, "policies")

	// The module cache is empty, and its proxy is a folder: the downloads of the cache that built this test.
	downloads := filepath.Join(run(t, checkout, nil, "go", "env", "GOMODCACHE"), "cache", "download")
	// With -trimpath, what has been compiled from the other cache serves here too.
	elsewhere := []string{
		"GOMODCACHE=" + t.TempDir(), "GOPROXY=file://" + downloads, "GOSUMDB=off", "GOWORK=off",
		"GOFLAGS=-trimpath -modcacherw", "CGO_ENABLED=0",
	}
	// This finds every package and embedded file that the program, its tests and the release tool are compiled from.
	folders := run(t, dir, elsewhere, "go", "list", "-deps", "-test", "-f", "{{.Dir}}", ".", "tool")
	if strings.Contains(folders, checkout) || !strings.Contains(folders, filepath.Join("third_party", "postern", "infra", "release")) {
		t.Errorf("it is built from:\n%s", folders)
	}
	// go tool would compile the standard library again, without -trimpath.
	usage := run(t, dir, elsewhere, "go", "run", "postern.dev/postern/infra/release", "image", "-h")
	if !strings.Contains(usage, `(default ".")`) {
		t.Errorf("the release tool would not build the module itself:\n%s", usage)
	}

	// From the checkout, its packages are already compiled. As a dependency they would all be compiled again.
	sources := must.Get(filepath.Glob(filepath.Join(dir, "*.go")))(t)
	arguments := append([]string{"test", "-trimpath", "-v", "-vet=off"}, sources...)
	output := run(t, checkout, []string{"GOPROXY=off", "CGO_ENABLED=0"}, "go", arguments...)
	if !strings.Contains(output, "--- PASS: TestTheCreator") {
		t.Error(output)
	}
}

func TestInitCopiesOnlySourceAndUpdatesOnlyThatCopy(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	for _, file := range []string{"app/old.go", "app/old_test.go", "app/testdata/a.go", "deploy/secrets.yaml", "kubeconfig"} {
		p.WriteFile(t, "source/"+file, "text")
	}
	p.WriteFile(t, "source/go.mod", "module postern.dev/postern\n")
	expectCopy := func(want string) {
		t.Helper()
		got := run(t, filepath.Join(p.Dir, "mine/third_party/postern"), []string{"LC_ALL=C"}, "sh", "-c", "echo $(find * -type f | sort)")
		if got != want {
			t.Errorf("the copy holds %s, want %s", got, want)
		}
	}
	source, repository := filepath.Join(p.Dir, "source"), filepath.Join(p.Dir, "postern.git")
	p.Run(t, "init", "mine", "--checkout", source).Expect(t, 0)
	expectCopy("app/old.go go.mod")

	first := commitAs(t, repository, source, "v1")
	must.Succeed(t, os.Rename(filepath.Join(source, "app/old.go"), filepath.Join(source, "app/new.go")))
	commitAs(t, repository, source, "v2")
	main := p.WriteFile(t, "mine/main.go", "mine")
	p.Run(t, "init", "mine", "--update", "--git", repository).Expect(t, 0, "go mod tidy")
	expectCopy("COMMIT app/new.go go.mod")
	p.Run(t, "init", "mine", "--update", "--git", repository, "--ref", first[:10]).Expect(t, 0)
	p.Run(t, "init", "mine", "--update", "--git", repository, "--ref", "v3").Expect(t, 2, `no commit, tag or branch "v3"`)
	expectCopy("COMMIT app/old.go go.mod")

	read := func(file string) string { return string(must.Get(os.ReadFile(file))(t)) }
	if read(main) != "mine" || read(filepath.Join(p.Dir, "mine/third_party/postern/COMMIT")) != first+"\n" {
		t.Error("main.go has changed, or COMMIT has not")
	}
	if goMod := read(filepath.Join(p.Dir, "mine/go.mod")); strings.Contains(goMod, p.Dir) {
		t.Errorf("go.mod has an absolute path:\n%s", goMod)
	}
}

func TestInitReplacesNothingAndSaysHowToNameASource(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.Run(t, "init", "new").Expect(t, 0, "postern init . --update --git")
	p.Run(t, "init", "new", "--update").Expect(t, 2, "with --git or --checkout")
	p.Run(t, "init", "other", "--checkout", "new").Expect(t, 2, "has no go.mod for postern.dev/postern")
	p.Run(t, "init", "other", "--git", "missing").Expect(t, 2, "--git", "does not exist")
	p.Run(t, "init", "other", "--ref", "v1").Expect(t, 2, "name the repository with --git")
	p.Run(t, "init", "other", "--module", "a b").Expect(t, 2, "not a path for a new Go module")

	p.WriteFile(t, "old/postern.yaml", "mine")
	p.Run(t, "init", "old").Expect(t, 2, "postern.yaml already exists")
	p.Run(t, "init", "old", "--update", "--checkout", "new").Expect(t, 2, "go mod edit -replace")
	if entries, err := os.ReadDir(filepath.Join(p.Dir, "old")); err != nil || len(entries) != 1 {
		t.Errorf("the folder holds %v: %v", entries, err)
	}
}
