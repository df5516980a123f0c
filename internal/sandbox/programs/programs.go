// Package programs finds the programs that the sandbox and the tests run, and installs those
// that are missing into the user's cache: from conda-forge when micromamba is present, else by
// compiling their Go modules, or with npm. Start at [Program.Ensure]; catalog.go lists the programs.
package programs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// ErrUnavailable means that a program is not installed, and that this machine has no way to get it.
var ErrUnavailable = errors.New("not installed")

// Find returns the path of a program that is already in KUBEBUILDER_ASSETS, on PATH or in the cache.
func (p Program) Find() (string, bool) {
	var candidates []string
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		candidates = append(candidates, filepath.Join(assets, p.Name))
	}
	candidates = append(append(candidates, p.Name), p.aliases...)
	if cache, err := cacheDir(); err == nil {
		if prefix := p.condaPrefix(cache); condaComplete(prefix) {
			candidates = append(candidates, filepath.Join(prefix, "bin", p.Name))
		}
		candidates = append(candidates, p.compiledPath(cache), p.npmPath(cache))
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			path, err = filepath.Abs(path)
			return path, err == nil
		}
	}
	return "", false
}

// Available returns [ErrUnavailable] unless the program is installed or can be.
func (p Program) Available() error {
	if _, found := p.Find(); !found && len(p.installers()) == 0 {
		return fmt.Errorf("%s is %w: %s", p.Name, ErrUnavailable, p.advice())
	}
	return nil
}

// Ensure returns the path of the program, after installing it if need be. It describes an
// installation to progress as that goes on.
func (p Program) Ensure(ctx context.Context, progress io.Writer) (string, error) {
	if path, ok := p.Find(); ok {
		return path, nil
	}
	if err := p.Available(); err != nil {
		return "", err
	}
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	unlock, err := lock(ctx, cache, progress)
	if err != nil {
		return "", err
	}
	defer unlock()
	if path, ok := p.Find(); ok {
		return path, nil // whoever held the lock installed it
	}
	var failures []error
	for _, install := range p.installers() {
		path, err := install(ctx, cache, progress)
		if err == nil {
			return path, nil
		}
		failures = append(failures, err)
		if ctx.Err() != nil {
			break
		}
	}
	return "", fmt.Errorf("install %s: %w", p.Name, errors.Join(failures...))
}

type installer func(ctx context.Context, cache string, progress io.Writer) (path string, err error)

// installers returns the ways that this machine has of getting the program, quickest first.
func (p Program) installers() []installer {
	var ways []installer
	if _, err := exec.LookPath("micromamba"); err == nil && p.conda != nil {
		ways = append(ways, p.installFromConda)
	}
	if _, err := exec.LookPath("go"); err == nil && p.goModule != "" {
		ways = append(ways, p.compile)
	}
	if _, err := exec.LookPath("npm"); err == nil && p.npm != "" {
		ways = append(ways, p.installFromNpm)
	}
	return ways
}

func (p Program) advice() string {
	ways := []string{"put it on PATH"}
	if p.conda != nil {
		ways = append(ways, "install micromamba to have it fetched from conda-forge")
	}
	if p.goModule != "" {
		ways = append(ways, "install Go to have it compiled")
	}
	if p.npm != "" {
		ways = append(ways, "install Node.js and npm to have it fetched")
	}
	return strings.Join(ways, ", or ")
}

// ControlPlane holds the paths of the programs that make a cluster.
type ControlPlane struct{ Etcd, APIServer, ControllerManager string }

// EnsureControlPlane finds or installs all three programs.
func EnsureControlPlane(ctx context.Context, progress io.Writer) (c ControlPlane, err error) {
	if c.ControllerManager, err = ControllerManager.Ensure(ctx, progress); err != nil {
		return c, err
	}
	// The two must be of one release, and KUBEBUILDER_ASSETS often holds an apiserver alone.
	if c.APIServer, err = exec.LookPath(filepath.Join(filepath.Dir(c.ControllerManager), APIServer.Name)); err != nil {
		if c.APIServer, err = APIServer.Ensure(ctx, progress); err != nil {
			return c, err
		}
	}
	c.Etcd, err = Etcd.Ensure(ctx, progress)
	return c, err
}

func cacheDir() (string, error) {
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find a folder to install programs in: %w", err)
	}
	return filepath.Join(dir, "postern", "programs"), nil
}
