package scaffold

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"postern.dev/postern/internal/fault"
)

// Update replaces a module's copy of Postern, and nothing else.
func Update(ctx context.Context, options Options) (Written, error) {
	filled, err := options.resolve()
	if err != nil {
		return Written{}, fault.Invalid.Wrap(err)
	}
	goMod, err := os.ReadFile(filepath.Join(options.Dir, "go.mod"))
	if err != nil || !bytes.Contains(goMod, []byte("=> ./"+sourceFolder)) {
		return Written{}, fault.Invalid.Errorf("--update: %s has no go.mod that takes Postern from ./%s; in a module, first run: "+
			"go mod edit -replace %s=./%[2]s", options.Dir, sourceFolder, posternModule)
	}
	source, err := options.readPostern(ctx)
	if err != nil {
		return Written{}, fault.Invalid.Wrap(err)
	}
	if source == nil {
		return Written{}, fault.Invalid.Errorf("--update: name Postern's source with --git or --checkout")
	}

	if err := replaceFolder(filepath.Join(options.Dir, sourceFolder), source); err != nil {
		return Written{}, err
	}
	return Written{Dir: options.Dir, Name: filled.Name, Files: []string{sourceFolder}, Next: []string{"go mod tidy", "go test ./..."}}, nil
}

// replaceFolder moves the old folder away only once the new one is whole.
func replaceFolder(folder string, source tree) error {
	if _, err := os.Stat(filepath.Join(folder, ".git")); err == nil {
		return fault.Invalid.Errorf("--update: %s is a Git checkout; update it with git", folder)
	}
	if err := os.MkdirAll(filepath.Dir(folder), 0o777); err != nil {
		return err
	}
	work, err := os.MkdirTemp(filepath.Dir(folder), ".postern-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()

	if err := source.write(filepath.Join(work, "new")); err != nil {
		return err
	}
	if err := os.Rename(folder, filepath.Join(work, "old")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(filepath.Join(work, "new"), folder)
}
