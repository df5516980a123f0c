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
// a stranger's, so a name or a link may not lead out of it, nor into the .git
// folder that holds the job's token.
type disk struct {
	// volume is "/", or a drive on Windows.
	volume string
	// repository is "" if the path is in none. Kustomize is then held to its
	// own, stricter rule, and links to the folders in linkRoots.
	repository string
	linkRoots  []string
	workingDir string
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
	// The user chose this path, so the links on the way to it are theirs.
	home, base := filepath.Clean(absolute), ""
	if !info.IsDir() {
		home, base = filepath.Split(home)
	}
	if home, err = filepath.EvalSymlinks(home); err != nil {
		return nil, "", diskError(given, err)
	}
	d := &disk{volume: filepath.VolumeName(home) + string(filepath.Separator), workingDir: workingDir, linkRoots: []string{home, workingDir}}
	for dir := home; ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			d.repository, d.linkRoots = dir, []string{dir}
			break
		}
		if dir == d.volume {
			break
		}
	}
	name, err := filepath.Rel(d.volume, filepath.Join(home, base))
	return d, filepath.ToSlash(name), err
}

func (d *disk) absolute(name string) string {
	return filepath.Join(d.volume, filepath.FromSlash(name))
}

// shown is a name as its user would type it.
func (d *disk) shown(name string) string {
	if relative, inside := below(d.workingDir, d.absolute(name)); inside {
		return relative
	}
	return d.absolute(name)
}

func below(root, target string) (string, bool) {
	relative, err := filepath.Rel(root, target)
	return filepath.ToSlash(relative), err == nil && filepath.IsLocal(relative)
}

func (d *disk) resolve(name string) (string, error) {
	resolved, err := filepath.EvalSymlinks(d.absolute(name))
	if err != nil {
		return "", diskError(d.shown(name), err)
	}
	if d.repository == "" && resolved == d.absolute(name) {
		return resolved, nil
	}
	for _, root := range d.linkRoots {
		if relative, inside := below(root, resolved); inside && !slices.Contains(strings.Split(strings.ToLower(relative), "/"), ".git") {
			return resolved, nil
		}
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
	data, err := io.ReadAll(&capped{from: from, limit: MaxBytes, what: shown})
	if err != nil && fault.KindOf(err) != fault.TooLarge {
		return nil, diskError(shown, err)
	}
	return data, err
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
