package programs

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"postern.dev/postern/internal/sandbox/child"
)

// A conda environment cannot be renamed into place, so this file marks a finished one.
const completeMarker = ".complete"

func (p Program) condaPrefix(cache string) string {
	name := strings.NewReplacer(">=", "-", "=", "-").Replace(strings.Join(p.conda, "_"))
	return filepath.Join(cache, "conda", name)
}

func condaComplete(prefix string) bool {
	_, err := os.Stat(filepath.Join(prefix, completeMarker))
	return err == nil
}

func (p Program) installFromConda(ctx context.Context, cache string, progress io.Writer) (string, error) {
	prefix := p.condaPrefix(cache)
	path := filepath.Join(prefix, "bin", p.Name)
	err := report(progress, "installing "+strings.Join(p.conda, " and ")+" from conda-forge", nil, func() error {
		if err := os.RemoveAll(prefix); err != nil {
			return err
		}
		args := []string{"create", "--quiet", "--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}
		if err := child.Run(ctx, exec.Command("micromamba", append(args, p.conda...)...)); err != nil {
			return err
		}
		if p.python != "" {
			if err := writePythonLauncher(path, p.python); err != nil {
				return err
			}
		}
		if _, err := exec.LookPath(path); err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(prefix, completeMarker), nil, 0o644)
	})
	return path, err
}

func writePythonLauncher(path, entryPoint string) error {
	module, function, _ := strings.Cut(entryPoint, ":")
	python := "'" + strings.ReplaceAll(filepath.Join(filepath.Dir(path), "python"), "'", `'\''`) + "'"
	script := fmt.Sprintf("#!/bin/sh\nexec %s -c 'import sys, %[2]s; sys.exit(%[2]s.%s())' \"$@\"\n", python, module, function)
	// The old launcher may be a hard link into micromamba's package cache.
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(script), 0o755)
}
