package realnode

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"postern.dev/postern/internal/document/archive"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

// The images that the node starts with.
const (
	// PosternImage is what `./task image` builds from this tree.
	PosternImage = "localhost/postern:current"
	// BusyBoxImage has no entry point, and sh, httpd, wget, nc and the rest in /bin.
	BusyBoxImage = "localhost/busybox:1"
	// RedisImage runs redis-server, and has BusyBox too.
	RedisImage = "localhost/redis:1"
)

// Image gives the name of a new image that runs a program of this machine, and has BusyBox too.
func (n *Node) Image(t testing.TB, program string) string {
	t.Helper()
	name := "localhost/" + sandboxtest.Unique("program") + ":1"
	must.Succeed(t, importPrograms(t.Context(), name, []string{filepath.Base(program)}, program))
	return name
}

// Tag gives an image a further name, such as the one that a chart asks for. Spell it in full: docker.io/library/redis:8.
func (n *Node) Tag(t testing.TB, image, name string) {
	t.Helper()
	must.Succeed(t, ctr(t.Context(), "images", "tag", "--force", image, name))
}

func ctr(ctx context.Context, args ...string) error {
	return child.Run(ctx, exec.Command("ctr", append([]string{"--namespace=k8s.io"}, args...)...))
}

func importArchive(ctx context.Context, file string) error { return ctr(ctx, "images", "import", file) }

// importPrograms makes an image with BusyBox and the programs in /bin, in the format of `docker save`.
func importPrograms(ctx context.Context, name string, entrypoint []string, programs ...string) error {
	layer, err := layerOf(programs)
	if err != nil {
		return fmt.Errorf("make the image %s: %w", name, err)
	}
	config, configErr := json.Marshal(oci.Image{
		Platform: oci.Platform{OS: "linux", Architecture: runtime.GOARCH},
		RootFS:   oci.RootFS{Type: "layers", DiffIDs: []digest.Digest{digest.FromBytes(layer)}},
		Config:   oci.ImageConfig{Entrypoint: entrypoint, Env: []string{"PATH=/bin", "LD_LIBRARY_PATH=/lib"}},
	})
	manifest := fmt.Appendf(nil, `[{"Config": "config.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`, name)
	saved, tarErr := archive.Tar([]archive.File{
		{Name: "manifest.json", Content: manifest}, {Name: "config.json", Content: config}, {Name: "layer.tar", Content: layer},
	}, archive.Options{})
	if err := errors.Join(configErr, tarErr); err != nil {
		return err
	}
	return importBytes(ctx, saved)
}

func importBytes(ctx context.Context, tarball []byte) error {
	cmd := exec.Command("ctr", "--namespace=k8s.io", "images", "import", "-")
	cmd.Stdin = bytes.NewReader(tarball)
	return child.Run(ctx, cmd)
}

func layerOf(programs []string) ([]byte, error) {
	busybox, err := exec.LookPath("busybox")
	if err != nil {
		return nil, err
	}
	applets, err := exec.Command(busybox, "--list").Output()
	if err != nil {
		return nil, err
	}

	var layer bytes.Buffer
	writer := tar.NewWriter(&layer)
	problems := []error{writer.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777})}
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			problems = append(problems, writer.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox"}))
		}
	}
	for name, source := range filesOf(append(programs, busybox)) {
		problems = append(problems, addFile(writer, name, source))
	}
	err = errors.Join(append(problems, writer.Close())...)
	return layer.Bytes(), err
}

// lddLine matches "libc.so.6 => /lib/libc.so.6 (0x…)", and the loader's line, which has only the path.
var lddLine = regexp.MustCompile(`(?m)^\s*(?:(\S+) => )?(/\S+) \(0x`)

// filesOf maps names in the image to files of this machine: the programs, their shared libraries and the loader.
func filesOf(programs []string) map[string]string {
	files := map[string]string{}
	for _, program := range programs {
		files["bin/"+filepath.Base(program)] = program
		libraries, _ := exec.Command("ldd", program).Output() // fails for a static program, which needs none
		for _, found := range lddLine.FindAllStringSubmatch(string(libraries), -1) {
			if library, file := found[1], found[2]; library != "" {
				files[path.Join("lib", library)] = file
			} else {
				files[file[1:]] = file
			}
		}
	}
	return files
}

func addFile(writer *tar.Writer, name, source string) error {
	content, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	if err := writer.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}); err != nil {
		return err
	}
	_, err = writer.Write(content)
	return err
}
