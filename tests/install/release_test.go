package install_test

import (
	"archive/zip"
	"context"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"postern.dev/postern/infra/artifact"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

var printedKubeconfig = regexp.MustCompile(`export KUBECONFIG='(.+)'`)

const releasedVersion = "1.2.3"

var release struct {
	once sync.Once
	err  error
}

// released builds the release for this machine's processor once, and gives its folder.
func released(t *testing.T) string {
	t.Helper()
	if runtime.GOOS != "linux" {
		sandboxtest.Missing(t, "the release that is tested runs on Linux")
	}
	dist := sandboxtest.Repository(t, "bin", "test", "dist")
	release.once.Do(func() {
		build := exec.Command(harness.Build(t, "infra/release"), "build", "-platforms", "linux/"+runtime.GOARCH, "-version", releasedVersion,
			"-out", dist)
		build.Dir = sandboxtest.Repository(t)
		if output, err := build.CombinedOutput(); err != nil {
			release.err = fmt.Errorf("%w\n%s", err, output)
		}
	})
	must.Succeed(t, release.err)
	return dist
}

func TestAReleaseIsStaticStrippedAndKnowsItsVersion(t *testing.T) {
	t.Parallel()
	p, dist := harness.New(t), released(t)
	p.Binary = filepath.Join(dist, "linux_"+runtime.GOARCH, "postern")
	p.Run(t, "version").Expect(t, 0, "postern "+releasedVersion+" (")

	program, err := elf.Open(p.Binary)
	must.Succeed(t, err)
	defer func() { _ = program.Close() }()
	for _, section := range []string{".interp", ".symtab", ".debug_info"} {
		if program.Section(section) != nil {
			t.Errorf("the binary has %s", section)
		}
	}
	var want strings.Builder
	for _, kind := range []string{"lambda_%s.zip", "linux_%s.tar.gz"} {
		name := "postern_" + releasedVersion + "_" + fmt.Sprintf(kind, runtime.GOARCH)
		fmt.Fprintf(&want, "%x  %s\n", sha256.Sum256([]byte(readFile(t, dist, name))), name)
	}
	if got := readFile(t, dist, "checksums.txt"); got != want.String() {
		t.Errorf("the checksums are\n%swant\n%s", got, &want)
	}
}

func TestTheLambdaPackageHoldsHelmWithinAWSsLimitForAnUpload(t *testing.T) {
	t.Parallel()
	packed := readFile(t, released(t), "postern_"+releasedVersion+"_lambda_"+runtime.GOARCH+".zip")
	if len(packed) > 50<<20 {
		t.Errorf("the zip has %d MiB, and Lambda takes 50 without S3", len(packed)>>20)
	}
	files := must.Get(zip.NewReader(strings.NewReader(packed), int64(len(packed))))(t)
	if licence := must.Get(fs.ReadFile(files, "licenses/helm/LICENSE"))(t); !strings.Contains(string(licence), "Apache License") {
		t.Errorf("Helm's licence is %q", licence)
	}
	p := harness.New(t)
	must.Succeed(t, os.CopyFS(p.Dir, files))
	p.Binary = filepath.Join(p.Dir, "bin", "helm")
	p.Run(t, "version", "--short").Expect(t, 0, artifact.HelmVersion)
}

func TestGoInstallGivesAWholePostern(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	install := exec.CommandContext(t.Context(), "go", "install", "-trimpath", "-ldflags=-s -w", "./cmd/postern") // as in the README
	install.Dir, install.Env = harness.CleanClone(t), append(os.Environ(), "CGO_ENABLED=0", "GOBIN="+bin)
	if output, err := install.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	must.Succeed(t, os.RemoveAll(install.Dir))

	// The sandbox finds its programs in the user's cache.
	p := harness.New(t).With("HOME", os.Getenv("HOME")).With("XDG_CACHE_HOME", os.Getenv("XDG_CACHE_HOME")).
		With("KUBEBUILDER_ASSETS", os.Getenv("KUBEBUILDER_ASSETS"))
	p = p.With("KUBECONFIG", filepath.Join(p.Dir, "none"))
	p.Binary = filepath.Join(bin, "postern")
	p.Stdin = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: {hostPID: true, containers: [{name: a, image: a}]}"
	p.Run(t, "check", "-f", "-").Expect(t, 1, "hostPID")
	p.Run(t, "completion", "bash").Expect(t, 0, "complete ")
	p.Run(t, "__complete", "manifests", "--format", "").Expect(t, 0, "yaml\nhelm\nzarf\nlambda\n")

	dev := p.Start(t, "dev", "--sandbox", "--listen", loopback.Address(sandboxtest.FreePort(t)))
	ctx, cancel := context.WithTimeout(t.Context(), sandboxtest.Patience)
	defer cancel()
	var kubeconfig string
	must.Succeed(t, dev.Await(ctx, func(context.Context) error {
		found := printedKubeconfig.FindStringSubmatch(dev.Output())
		if found == nil {
			return errors.New("it has named no kubeconfig")
		}
		kubeconfig = found[1]
		return nil
	}))
	kubectl := tool(t, p.With("KUBECONFIG", kubeconfig), programs.Kubectl)
	sandboxtest.Eventually(t, func() error {
		return refusal(errors.New(kubectl.Run(t, "create", "--dry-run=server", "--filename", "-").Stderr), "denied the request")
	})
	must.Succeed(t, dev.Signal(syscall.SIGTERM))
	must.Succeed(t, dev.Wait())
}
