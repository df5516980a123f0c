package programs

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"sync/atomic"

	"postern.dev/postern/internal/sandbox/child"
)

var (
	//go:embed controlplane.mod
	controlPlaneMod []byte
	//go:embed controlplane.sum
	controlPlaneSum []byte
)

func (p Program) compiledPath(cache string) string {
	return filepath.Join(cache, "go", p.Name+"@"+p.goVersion, p.Name)
}

func (p Program) compile(ctx context.Context, cache string, progress io.Writer) (string, error) {
	target := p.compiledPath(cache)
	work := filepath.Join(filepath.Dir(target), "work") // beside the target, so that the rename is atomic
	if err := errors.Join(os.RemoveAll(work), os.MkdirAll(work, 0o755)); err != nil {
		return "", err
	}
	args, err := p.prepareBuild(work)
	if err != nil {
		return "", err
	}
	bin := filepath.Join(work, "bin")
	log := &buildLog{}
	cmd := goCommand(work, args...)
	cmd.Env = append(cmd.Env, "GOBIN="+bin)
	cmd.Stderr = log
	title := fmt.Sprintf("compiling %s, once (about %s on two cores)", p.Name, p.compileTime)
	return target, report(progress, title, log.summary, func() error {
		if err := child.Run(ctx, cmd); err != nil {
			return fmt.Errorf("%w%s", err, log.end())
		}
		built, err := os.ReadDir(bin)
		if err != nil {
			return err
		}
		if len(built) != 1 {
			return fmt.Errorf("go install wrote %d files to %s, not one", len(built), bin)
		}
		return errors.Join(os.Rename(filepath.Join(bin, built[0].Name()), target), os.RemoveAll(work))
	})
}

// prepareBuild writes what the build needs to work, and returns the arguments for go.
func (p Program) prepareBuild(work string) ([]string, error) {
	args := []string{"install", "-v", "-trimpath", "-buildvcs=false"}
	main := path.Join(p.goModule, p.goPackage)
	if !p.controlPlane {
		return append(args, "-ldflags=-s -w", main+"@"+p.goVersion), nil
	}
	return append(args, "-ldflags=-s -w -X k8s.io/component-base/version.gitVersion="+kubernetesVersion, main), errors.Join(
		os.WriteFile(filepath.Join(work, "go.mod"), controlPlaneMod, 0o644),
		os.WriteFile(filepath.Join(work, "go.sum"), controlPlaneSum, 0o644),
	)
}

// goCommand runs go for this machine, whatever the user's own project has set.
func goCommand(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command("go", args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOFLAGS=-mod=readonly", "GOOS=", "GOARCH=")
	return cmd
}

// ModuleDir returns the folder that holds the source of the program's Go module, downloading it if need be.
func (p Program) ModuleDir(ctx context.Context) (string, error) {
	var out bytes.Buffer
	cmd := goCommand(os.TempDir(), "mod", "download", "-json", p.goModule+"@"+p.goVersion)
	cmd.Stdout = &out
	if err := child.Run(ctx, cmd); err != nil {
		return "", fmt.Errorf("download the source of %s: %w%s", p.Name, err, &out)
	}
	var module struct{ Dir string }
	err := json.Unmarshal(out.Bytes(), &module)
	return module.Dir, err
}

// KroCRDs returns the files of the definitions that kro's controller needs before it starts.
func KroCRDs(ctx context.Context) ([]string, error) {
	dir, err := Kro.ModuleDir(ctx)
	if err != nil {
		return nil, err
	}
	return []string{
		filepath.Join(dir, "helm", "crds", "kro.run_resourcegraphdefinitions.yaml"),
		filepath.Join(dir, "helm", "crds", "internal.kro.run_graphrevisions.yaml"),
	}, nil
}

// buildLog takes the output of `go install -v`: a line for each module fetched or package compiled.
type buildLog struct {
	text  bytes.Buffer // read only once the command has ended
	lines atomic.Int64
}

func (l *buildLog) Write(p []byte) (int, error) {
	l.lines.Add(int64(bytes.Count(p, []byte("\n"))))
	return l.text.Write(p)
}

func (l *buildLog) summary() string { return fmt.Sprintf("%d packages", l.lines.Load()) }

func (l *buildLog) end() []byte { return l.text.Bytes()[max(0, l.text.Len()-1000):] }
