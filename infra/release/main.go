// Release builds what `./task build` and `./task image` leave in dist/. A module of capabilities runs it as `go tool release`.
// It needs only Go. Start at run.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"postern.dev/postern/infra/artifact"
)

// A release is one version of one main package.
type release struct {
	main, version, out string
}

type platform struct{ os, arch string }

const allPlatforms = "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64"

var validVersion = regexp.MustCompile(`^\w[\w.+-]*$`)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run(arguments []string) error {
	if len(arguments) == 0 || !slices.Contains([]string{"build", "image", "helm"}, arguments[0]) {
		return errors.New("say build, image or helm, and then perhaps -h")
	}
	var r release
	flags := flag.NewFlagSet(arguments[0], flag.ExitOnError)
	flags.StringVar(&r.main, "main", defaultMain(), "the `folder` of the main package, which may be in another module")
	flags.StringVar(&r.version, "version", "", "the version; unless set, what git describe says")
	flags.StringVar(&r.out, "out", "dist", "the `folder` to write to")
	listed := flags.String("platforms", allPlatforms, "what to build for; an image takes those of Linux")
	name := flags.String("name", "", "the image's `repository:tag`; unless set, postern:<version>")
	authorities := flags.String("authorities", "", "a PEM `file` of the authorities that the image trusts; unless set, this machine's")
	_ = flags.Parse(arguments[1:]) // it exits on an error

	if r.version == "" {
		r.version = describe(r.main)
	}
	if !validVersion.MatchString(r.version) {
		return fmt.Errorf("the version %q must be letters, digits and . + - _", r.version)
	}
	platforms, err := parsePlatforms(*listed)
	if err != nil {
		return err
	}
	if r.out, err = filepath.Abs(r.out); err != nil {
		return err
	}
	switch arguments[0] {
	case "image":
		return r.image(platforms, *name, *authorities)
	case "helm":
		return cacheHelm(platforms)
	default:
		return r.build(platforms)
	}
}

// defaultMain is Postern's own command, or the root of a module that `postern init` made.
func defaultMain() string {
	const postern = "./cmd/postern"
	if _, err := os.Stat(postern); err != nil {
		return "."
	}
	return postern
}

func parsePlatforms(list string) ([]platform, error) {
	var platforms []platform
	for item := range strings.SplitSeq(list, ",") {
		system, arch, found := strings.Cut(strings.TrimSpace(item), "/")
		if !found {
			return nil, fmt.Errorf("the platform %q must look like linux/arm64", item)
		}
		platforms = append(platforms, platform{system, arch})
	}
	return platforms, nil
}

func describe(folder string) string {
	described, err := exec.Command("git", "-C", folder, "describe", "--tags", "--always", "--dirty").Output()
	if err != nil {
		return "dev"
	}
	return strings.ReplaceAll(strings.TrimSpace(string(described)), "/", "-")
}

func host() platform { return platform{runtime.GOOS, runtime.GOARCH} }

// environment makes go build a static program for the platform.
func (p platform) environment() []string {
	return append(os.Environ(), "CGO_ENABLED=0", "GOOS="+p.os, "GOARCH="+p.arch)
}

// compile builds a static, stripped binary, and gives its path.
func (r release) compile(p platform) (string, error) {
	fmt.Fprintf(os.Stderr, "building %s for %s/%s\n", r.version, p.os, p.arch)
	path := filepath.Join(r.out, p.os+"_"+p.arch, "postern")
	build := exec.Command("go", "build", "-C", r.main, "-trimpath", "-tags", "lambda.norpc",
		"-ldflags", "-s -w -X postern.dev/postern/app.version="+r.version, "-o", path, ".")
	build.Env = p.environment()
	build.Stderr = os.Stderr
	if err := build.Run(); err != nil {
		return "", fmt.Errorf("build %s for %s/%s: %w", r.main, p.os, p.arch, err)
	}
	return path, nil
}

func (r release) binary(p platform) ([]byte, error) {
	path, err := r.compile(p)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// withHelm gives what an image or a Lambda package holds for a platform.
func withHelm(p platform, postern []byte) (artifact.Binary, error) {
	helm, err := helmFor(p)
	return artifact.Binary{Architecture: p.arch, Content: postern, Helm: helm}, err
}

func (r release) write(name string, content []byte) error {
	path := filepath.Join(r.out, name)
	fmt.Println(path)
	return os.WriteFile(path, content, 0o644)
}
