package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"postern.dev/postern/infra/artifact"
)

// helmFor gives Helm for a platform. Compiling it takes minutes, so the result stays in the user's cache.
func helmFor(p platform) (artifact.Helm, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return artifact.Helm{}, fmt.Errorf("find a folder to keep Helm in: %w", err)
	}
	folder := filepath.Join(cache, "postern", "helm", strings.Join([]string{artifact.HelmVersion, runtime.Version(), p.os, p.arch}, "_"))
	unlock, err := lock(folder)
	if err != nil {
		return artifact.Helm{}, err
	}
	defer unlock()

	helm, err := readHelm(folder)
	if err == nil {
		return helm, nil
	}
	if err := compileHelm(p, folder); err != nil {
		return artifact.Helm{}, fmt.Errorf("build Helm for %s/%s: %w", p.os, p.arch, err)
	}
	return readHelm(folder)
}

// cacheHelm compiles Helm ahead of a release, so that tests which build one need not wait for it. Only Linux's artifacts hold Helm.
func cacheHelm(platforms []platform) error {
	for _, p := range platforms {
		if p.os != "linux" {
			continue
		}
		if _, err := helmFor(p); err != nil {
			return err
		}
	}
	return nil
}

// lock makes the folder, and waits for any other release that is working in it.
func lock(folder string) (unlock func(), err error) {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return nil, err
	}
	file, err := os.Open(folder)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", folder, err), file.Close())
	}
	return func() { _ = file.Close() }, nil
}

func readHelm(folder string) (artifact.Helm, error) {
	program, programErr := os.ReadFile(filepath.Join(folder, "helm"))
	licence, licenceErr := os.ReadFile(filepath.Join(folder, "LICENSE"))
	return artifact.Helm{Program: program, Licence: licence}, errors.Join(programErr, licenceErr)
}

// compileHelm builds in a module of its own, which keeps Helm and client-go out of Postern's go.mod.
func compileHelm(p platform, folder string) error {
	fmt.Fprintf(os.Stderr, "building Helm %s for %s/%s, once (about 5 minutes on two cores)\n", artifact.HelmVersion, p.os, p.arch)
	goIn := func(arguments ...string) *exec.Cmd {
		cmd := exec.Command("go", arguments...)
		cmd.Dir, cmd.Env = folder, append(p.environment(), "GOWORK=off", "GOFLAGS=-mod=mod")
		cmd.Stderr = os.Stderr
		return cmd
	}
	module := fmt.Appendf(nil, "module helm\n\ngo 1.26.0\n\nrequire %s %s\n", artifact.HelmModule, artifact.HelmVersion)
	if err := os.WriteFile(filepath.Join(folder, "go.mod"), module, 0o644); err != nil {
		return err
	}
	linkerFlags := fmt.Sprintf("-s -w -X %s/internal/version.version=%s", artifact.HelmModule, artifact.HelmVersion)
	build := goIn("build", "-trimpath", "-buildvcs=false", "-ldflags", linkerFlags, "-o", "helm", artifact.HelmModule+"/cmd/helm")
	if err := build.Run(); err != nil {
		return err
	}

	// The licence is written last, so a build that was cut short does not count as cached.
	source, err := goIn("list", "-m", "-f", "{{.Dir}}", artifact.HelmModule).Output()
	if err != nil {
		return err
	}
	licence, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(source)), "LICENSE"))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, "LICENSE"), licence, 0o644)
}
