package programs

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// machine is a PATH that has only basic commands, and an empty cache. Scripts stand in for the installers.
type machine struct{ bin, calls string }

func newMachine(t *testing.T) machine {
	m := machine{bin: t.TempDir(), calls: filepath.Join(t.TempDir(), "calls")}
	for _, name := range []string{"mkdir", "cp"} {
		path, err := exec.LookPath(name)
		if err := errors.Join(err, os.Symlink(path, filepath.Join(m.bin, name))); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", m.bin)
	t.Setenv("CALLS", m.calls)
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv("KUBEBUILDER_ASSETS", "")
	return m
}

const (
	workingConda = `mkdir -p "$5/bin"; cp "$0" "$5/bin/etcd"`
	brokenConda  = `mkdir -p "$5/bin"; cp "$0" "$5/bin/etcd"; echo no route to the channel; exit 1`
	workingGo    = `[ -s go.mod ] && [ -s go.sum ] && mkdir -p "$GOBIN" && cp "$0" "$GOBIN/server"`
)

func writeScript(t *testing.T, dir, name, body string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte("#!/bin/sh\necho "+name+` >>"$CALLS"`+"\n"+body+"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAProgramIsInstalledOnceAndTheQuickestWay(t *testing.T) {
	for name, c := range map[string]struct {
		scripts         map[string]string
		calls, pathPart string
	}{
		"on PATH":           {map[string]string{"etcd": "", "micromamba": workingConda}, "", "/etcd"},
		"conda before Go":   {map[string]string{"micromamba": workingConda, "go": workingGo}, "micromamba\n", "/conda/etcd/bin/etcd"},
		"only Go":           {map[string]string{"go": workingGo}, "go\n", "/go/etcd@"},
		"Go if conda fails": {map[string]string{"micromamba": brokenConda, "go": workingGo}, "micromamba\ngo\n", "/go/etcd@"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			for name, body := range c.scripts {
				writeScript(t, m.bin, name, body)
			}
			var callers sync.WaitGroup
			for range 3 {
				callers.Go(func() {
					if path, err := Etcd.Ensure(t.Context(), io.Discard); err != nil || !strings.Contains(path, c.pathPart) {
						t.Errorf("got %q, %v; want a path with %q", path, err, c.pathPart)
					}
				})
			}
			callers.Wait()
			if calls, _ := os.ReadFile(m.calls); string(calls) != c.calls {
				t.Errorf("installers called: %q, want %q", calls, c.calls)
			}
		})
	}
}

func TestAFailedInstallationSaysWhyAndIsNotFoundLater(t *testing.T) {
	writeScript(t, newMachine(t).bin, "micromamba", brokenConda)
	if _, err := Etcd.Ensure(t.Context(), io.Discard); err == nil || !strings.Contains(err.Error(), "no route to the channel") {
		t.Errorf("got %v, want the installer's own words", err)
	}
	if path, found := Etcd.Find(); found {
		t.Errorf("found %s", path)
	}
}

func TestAProgramThatCannotBeHadSaysHowToGetIt(t *testing.T) {
	writeScript(t, newMachine(t).bin, "go", workingGo)
	_, err := Redis.Ensure(t.Context(), io.Discard)
	const want = "redis-server is not installed: put it on PATH, or install micromamba to have it fetched from conda-forge"
	if !errors.Is(err, ErrUnavailable) || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestTheAPIServerComesFromBesideItsControllerManager(t *testing.T) {
	m, assets := newMachine(t), t.TempDir()
	t.Setenv("KUBEBUILDER_ASSETS", assets)
	writeScript(t, assets, "kube-apiserver", "")
	writeScript(t, m.bin, "etcd", "")
	want := ControlPlane{
		Etcd:              writeScript(t, assets, "etcd", ""),
		APIServer:         writeScript(t, m.bin, "kube-apiserver", ""),
		ControllerManager: writeScript(t, m.bin, "kube-controller-manager", ""),
	}
	if got, err := EnsureControlPlane(t.Context(), io.Discard); got != want || err != nil {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestPinnedVersionsAgreeWithTheModuleFiles(t *testing.T) {
	if want := APIServer.goModule + " " + APIServer.goVersion; !strings.Contains(string(controlPlaneMod), want) {
		t.Errorf("controlplane.mod does not require %s", want)
	}
	ours, err := os.ReadFile("../../../go.mod")
	if want := OPA.goModule + " " + OPA.goVersion; err != nil || !strings.Contains(string(ours), want) {
		t.Errorf("go.mod does not require %s (error: %v)", want, err)
	}
}
