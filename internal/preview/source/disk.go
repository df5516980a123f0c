package source

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"postern.dev/postern/internal/fault"
)

// A disk is the local file system, named from its root. A CI job's checkout is
// untrusted, so a name or a link may not lead out of it, nor into the .git
// folder that holds the job's token.
type disk struct {
	// volume is "/", or a drive on Windows.
	volume string
	// repository is the checkout that holds the path, or "". Without one, a kustomization may read only files below itself.
	repository string
	// linkRoots are the folders that a link may lead into.
	linkRoots  []string
	workingDir string
	// relative has a file outside workingDir shown with "..", and not from the root.
	relative bool
}

// openDisk returns the disk around a path, and the path's name on it.
func openDisk(given, workingDir string) (*disk, string, error) {
	absolute := given
	if !filepath.IsAbs(given) {
		absolute = filepath.Join(workingDir, given)
	}
	info, err := os.Stat(absolute)
	if err != nil {
		return nil, "", diskError(given, err)
	}
	if leavesCheckout(filepath.Clean(absolute)) {
		return nil, "", fault.Invalid.Errorf(
			"%s: a link on this path leads outside the repository's files; if you mean to read there, name its target", given)
	}
	home, base := filepath.Clean(absolute), ""
	if !info.IsDir() {
		home, base = filepath.Split(home)
	}
	if home, err = filepath.EvalSymlinks(home); err != nil {
		return nil, "", diskError(given, err)
	}
	d := &disk{volume: filepath.VolumeName(home) + string(filepath.Separator), workingDir: workingDir, linkRoots: []string{home, workingDir}}
	if checkouts := checkoutsAround(home); len(checkouts) > 0 {
		d.repository, d.linkRoots = checkouts[0], checkouts[:1]
	}
	name, err := filepath.Rel(d.volume, filepath.Join(home, base))
	return d, filepath.ToSlash(name), err
}

// checkoutsAround lists the Git checkouts that hold a folder, or are that folder, innermost first.
func checkoutsAround(dir string) (checkouts []string) {
	if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
		checkouts = append(checkouts, dir)
	}
	if parent := filepath.Dir(dir); parent != dir {
		checkouts = append(checkouts, checkoutsAround(parent)...)
	}
	return checkouts
}

// leavesCheckout reports whether a path that runs through a checkout ends outside
// its files. The user chose the path, but a pull request can make any part of it a link.
func leavesCheckout(absolute string) bool {
	target, err := filepath.EvalSymlinks(absolute)
	if err == nil && target == absolute {
		return false
	}
	return slices.ContainsFunc(checkoutsAround(filepath.Dir(absolute)), func(checkout string) bool {
		root, rootErr := filepath.EvalSymlinks(checkout)
		return err != nil || rootErr != nil || !amongFiles(root, target)
	})
}

// amongFiles reports whether a path is below a root, and in no .git folder there.
func amongFiles(root, target string) bool {
	relative, inside := below(root, target)
	return inside && !slices.Contains(strings.Split(strings.ToLower(relative), "/"), ".git")
}

func (d *disk) absolute(name string) string {
	return filepath.Join(d.volume, filepath.FromSlash(name))
}

// shown gives a name as its user would type it.
func (d *disk) shown(name string) string {
	relative, inside := below(d.workingDir, d.absolute(name))
	if inside || d.relative && relative != "" {
		return relative
	}
	return d.absolute(name)
}

// below gives a path relative to a root, and reports whether it is inside that root.
func below(root, target string) (string, bool) {
	relative, err := filepath.Rel(root, target)
	return filepath.ToSlash(relative), err == nil && filepath.IsLocal(relative)
}

func (d *disk) resolve(name string) (string, error) {
	resolved, err := filepath.EvalSymlinks(d.absolute(name))
	if err != nil {
		return "", diskError(d.shown(name), err)
	}
	holdsTarget := func(root string) bool { return amongFiles(root, resolved) }
	if d.repository == "" && resolved == d.absolute(name) || slices.ContainsFunc(d.linkRoots, holdsTarget) {
		return resolved, nil
	}
	return "", fault.Invalid.Errorf("%s: it leads outside the repository's files", d.shown(name))
}

func (d *disk) typeOf(name string) fileType {
	switch info, err := os.Stat(d.absolute(name)); {
	case err != nil:
		return missing
	case info.IsDir():
		return folder
	}
	return regular
}

func (d *disk) read(name string) ([]byte, error) {
	resolved, err := d.resolve(name)
	if err != nil {
		return nil, err
	}
	// Opening a pipe would wait for ever.
	if info, err := os.Stat(resolved); err == nil && !info.Mode().IsRegular() {
		return nil, fault.Invalid.Errorf("%s: not a regular file", d.shown(name))
	}
	return readFile(resolved, d.shown(name))
}

func (d *disk) list(name string) ([]string, error) {
	resolved, err := d.resolve(name)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(resolved)
	if err != nil {
		return nil, diskError(d.shown(name), err)
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, nil
}

func readFile(path, shown string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, diskError(shown, err)
	}
	defer func() { _ = file.Close() }() // It was only read.
	return readAll(file, shown)
}

func readAll(from io.Reader, shown string) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(from, MaxBytes+1))
	if err != nil {
		return nil, diskError(shown, err)
	}
	if len(data) > MaxBytes {
		return nil, fault.TooLarge.Errorf("%s is larger than %d MiB", shown, MaxBytes>>20)
	}
	return data, nil
}

func diskError(shown string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return notFound(shown)
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return fault.Invalid.Errorf("%s: %w", shown, err)
}
