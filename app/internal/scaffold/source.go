package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"postern.dev/postern/internal/identity/terminal"
)

// sourceFolder holds the module's copy of Postern. Go cannot fetch Postern by its module path, and a
// copy needs neither a folder outside the module nor the repository's credentials where it is built.
const sourceFolder = "third_party/postern"

var posternHeader = regexp.MustCompile(`(?m)^module postern\.dev/postern\s*$`)

// A tree holds the content of files, by their paths with forward slashes.
type tree map[string][]byte

// readPostern gives what a module needs of Postern's source, or nil if the options name none.
func (o Options) readPostern(ctx context.Context) (tree, error) {
	switch {
	case o.Git != "":
		return readRepository(ctx, o.Git, cmp.Or(o.Ref, "HEAD"))
	case o.Ref != "":
		return nil, errors.New("--ref: name the repository with --git")
	case o.Checkout != "":
		return readSource(os.DirFS(o.Checkout), "--checkout: "+o.Checkout)
	}
	return nil, nil
}

// readRepository adds the file COMMIT. It does not record the address, which may be a local path or hold a token.
func readRepository(ctx context.Context, address, ref string) (tree, error) {
	folder, err := os.MkdirTemp("", "postern-init-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(folder) }()

	if _, err := git(ctx, "clone", "--quiet", "--bare", "--", address, filepath.Join(folder, ".git")); err != nil {
		return nil, fmt.Errorf("--git: %s", withoutCredentials(err.Error(), address))
	}
	inClone := []string{"--git-dir", filepath.Join(folder, ".git"), "--work-tree", folder, "-c", "core.autocrlf=false"}
	commit, err := git(ctx, append(inClone, "rev-parse", "--verify", "--end-of-options", ref+"^{commit}")...)
	if err != nil {
		return nil, fmt.Errorf("--ref: the repository has no commit, tag or branch %q", ref)
	}
	if _, err := git(ctx, append(inClone, "read-tree", "--reset", "-u", commit)...); err != nil {
		return nil, fmt.Errorf("--git: %w", err)
	}

	files, err := readSource(os.DirFS(folder), "--git: commit "+commit)
	if err != nil {
		return nil, err
	}
	files["COMMIT"] = []byte(commit + "\n")
	return files, nil
}

func git(ctx context.Context, arguments ...string) (string, error) {
	defer terminal.Borrow(ctx)() // it may ask for a password
	output, err := exec.CommandContext(ctx, "git", arguments...).Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok && len(failure.Stderr) > 0 {
		return "", errors.New(strings.TrimSpace(string(failure.Stderr)))
	}
	return strings.TrimSpace(string(output)), err
}

func withoutCredentials(message, address string) string {
	parsed, err := url.Parse(address)
	if err != nil || parsed.User == nil {
		return message
	}
	return strings.ReplaceAll(message, parsed.User.String()+"@", "")
}

func readSource(root fs.FS, name string) (tree, error) {
	goMod, err := fs.ReadFile(root, "go.mod")
	if err != nil || !posternHeader.Match(goMod) {
		return nil, fmt.Errorf("%s has no go.mod for %s", name, posternModule)
	}
	files := tree{}
	err = fs.WalkDir(root, ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && file != "." && !isNeededFolder(root, file):
			return fs.SkipDir
		case entry.Type().IsRegular() && isNeededFile(file):
			files[file], err = fs.ReadFile(root, file)
		}
		return err
	})
	return files, err
}

// isNeededFolder leaves out tests, and what else gathers at the top of a checkout, such as builds and an install's secrets.
func isNeededFolder(root fs.FS, folder string) bool {
	if path.Dir(folder) != "." {
		return path.Base(folder) != "testdata"
	}
	if strings.HasPrefix(folder, ".") || folder == "tests" || folder == "examples" {
		return false
	}
	return folder == "docs" || holdsGo(root, folder)
}

func holdsGo(root fs.FS, folder string) (found bool) {
	_ = fs.WalkDir(root, folder, func(file string, _ fs.DirEntry, _ error) error { // what cannot be read holds none
		if found = path.Ext(file) == ".go"; found {
			return fs.SkipAll
		}
		return nil
	})
	return found
}

func isNeededFile(file string) bool {
	if path.Dir(file) == "." {
		return slices.Contains([]string{"go.mod", "go.sum", "LICENSE", "README.md"}, file)
	}
	return !strings.HasSuffix(file, "_test.go")
}

// requirements gives the end of Postern's go.mod. With that and its go.sum, a module builds before any go mod tidy.
func (t tree) requirements() string {
	_, rest, found := strings.Cut(string(t["go.mod"]), "\nrequire")
	if !found {
		return ""
	}
	return "\nrequire" + rest
}

func (t tree) write(dir string) error {
	for name, content := range t {
		file := filepath.Join(dir, filepath.FromSlash(name))
		if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
			return err
		}
		if err := os.WriteFile(file, content, 0o666); err != nil {
			return err
		}
	}
	return nil
}
