package programs

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"postern.dev/postern/internal/sandbox/child"
)

func (p Program) npmPrefix(cache string) string { return filepath.Join(cache, "npm", p.npm) }

func (p Program) npmPath(cache string) string {
	return filepath.Join(p.npmPrefix(cache), "node_modules", ".bin", p.Name)
}

func (p Program) installFromNpm(ctx context.Context, cache string, progress io.Writer) (string, error) {
	prefix := p.npmPrefix(cache)
	work := prefix + ".work" // renamed when it is whole
	return p.npmPath(cache), report(progress, "installing "+p.npm+" with npm", nil, func() error {
		if err := errors.Join(os.RemoveAll(prefix), os.RemoveAll(work), os.MkdirAll(work, 0o755)); err != nil {
			return err
		}
		install := exec.Command("npm", "install", "--prefix", work, "--ignore-scripts", "--omit=peer", "--no-audit", "--no-fund", p.npm)
		if err := child.Run(ctx, install); err != nil {
			return err
		}
		return os.Rename(work, prefix)
	})
}
