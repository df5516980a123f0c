package realnode

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"postern.dev/postern/infra/artifact"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

// releasedCommit is the release that an install must be able to upgrade from.
const releasedCommit = "0c89641872c170a6b548ca82b5da15e2167d232d"

const (
	// What the release command writes for the version "current".
	currentImageFile  = "postern_current_image.tar"
	currentBinaryFile = "linux_" + runtime.GOARCH + "/postern"

	releaseCommand = "release"
	releasedBinary = "released"
)

// build makes this tree's image and the released commit's binary.
func (p *parts) build(ctx context.Context) error {
	found, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return fmt.Errorf("find the repository: %w", err)
	}
	root := strings.TrimSpace(string(found))
	p.Dir = filepath.Join(root, "bin", "test", "node") // kept, so that an unchanged program is not even linked again
	p.Programs[releaseCommand] = filepath.Join(p.Dir, releaseCommand)
	if err := goBuild(ctx, root, "./infra/release", p.Programs[releaseCommand]); err != nil {
		return err
	}
	if err := p.buildImage(ctx, filepath.Join(root, "cmd", "postern"), PosternImage, p.Dir); err != nil {
		return err
	}
	if exec.CommandContext(ctx, "git", "-C", root, "cat-file", "-e", releasedCommit).Run() != nil {
		return nil // a shallow clone: see [Node.Released]
	}
	p.Programs[releasedBinary], err = buildReleased(ctx, root)
	return err
}

func (p *parts) buildImage(ctx context.Context, main, name, out string) error {
	return child.Run(ctx, exec.Command(p.Programs[releaseCommand], "image",
		"-main", main, "-platforms", "linux/"+runtime.GOARCH, "-version", "current", "-name", name, "-out", out))
}

// buildReleased builds the released commit from the repository's history into the user's cache, unless it is there.
func buildReleased(ctx context.Context, root string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	binary := filepath.Join(cache, "postern", "released", releasedCommit, "postern")
	if _, err := os.Stat(binary); err == nil {
		return binary, nil
	}
	source, remove, err := child.TempDir("postern-released-")
	if err != nil {
		return "", err
	}
	defer remove()

	tarball := filepath.Join(source, "source.tar")
	err = errors.Join(
		child.Run(ctx, exec.Command("git", "-C", root, "archive", "--output", tarball, releasedCommit)),
		child.Run(ctx, exec.Command("tar", "-C", source, "-xf", tarball)),
	)
	if err != nil {
		return "", err
	}
	unfinished := binary + "." + filepath.Base(source)
	if err := goBuild(ctx, source, "./cmd/postern", unfinished); err != nil {
		return "", err
	}
	return binary, os.Rename(unfinished, binary)
}

func goBuild(ctx context.Context, module, main, out string) error {
	cmd := exec.Command("go", "build", "-C", module, "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", out, main)
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0") // as bin/postern is built, so that its compiled packages serve
	return child.Run(ctx, cmd)
}

// A Release is a build of Postern: its binary for this machine, and its image on the node.
type Release struct{ Binary, Image string }

// Current is this tree's cmd/postern.
func (n *Node) Current() Release {
	return Release{Binary: filepath.Join(prepared.Dir, currentBinaryFile), Image: PosternImage}
}

// Build does `./task image -- -main` for a folder of the repository, such as "examples/operator".
func (n *Node) Build(t testing.TB, folder string) Release {
	t.Helper()
	out := t.TempDir()
	built := Release{Binary: filepath.Join(out, currentBinaryFile), Image: "localhost/" + sandboxtest.Unique("module") + ":1"}
	must.Succeed(t, prepared.buildImage(t.Context(), sandboxtest.Repository(t, folder), built.Image, out))
	must.Succeed(t, importArchive(t.Context(), filepath.Join(out, currentImageFile)))
	return built
}

// Released is the released commit's cmd/postern. Without the repository's history the test is [sandboxtest.Missing].
func (n *Node) Released(t testing.TB) Release {
	t.Helper()
	released := Release{Binary: prepared.Programs[releasedBinary], Image: "localhost/postern:released"}
	if released.Binary == "" {
		sandboxtest.Missing(t, "this checkout does not have the commit %s", releasedCommit)
	}
	binary := artifact.Binary{Architecture: runtime.GOARCH, Content: must.Get(os.ReadFile(released.Binary))(t)}
	tarball := must.Get(artifact.Image{Name: released.Image, Binaries: []artifact.Binary{binary}}.Tarball())(t)
	must.Succeed(t, importBytes(t.Context(), tarball))
	return released
}
