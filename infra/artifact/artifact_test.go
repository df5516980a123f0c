package artifact_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/go-digest"
	spec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/content/oci"

	"postern.dev/postern/infra/artifact"
	"postern.dev/postern/internal/document/archive"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// unpack describes each entry of a .tar.gz, and gives the digest of the tar.
func unpack(packed []byte) (entries []string, plain digest.Digest) {
	unzipped := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(packed)))))
	for reader := tar.NewReader(bytes.NewReader(unzipped)); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return entries, digest.FromBytes(unzipped)
		}
		entries = append(entries, fmt.Sprintf("%s %s %s", must(header, err).FileInfo().Mode(), header.Name, must(io.ReadAll(reader))))
	}
}

func binaryFor(architecture string) artifact.Binary {
	helm := artifact.Helm{Program: []byte("helm for " + architecture), Licence: []byte("terms")}
	return artifact.Binary{Architecture: architecture, Content: []byte("for " + architecture), Helm: helm}
}

func TestALambdaPackageOverAWSsLimitIsRefused(t *testing.T) {
	binary := binaryFor("arm64")
	binary.Content = make([]byte, 250<<20)
	if _, err := artifact.LambdaZip(binary); err == nil || !strings.Contains(err.Error(), "Lambda allows 250") {
		t.Errorf("got %v", err)
	}
}

func TestAnotherLibraryReadsTheImage(t *testing.T) {
	image := artifact.Image{Name: artifact.ImageName("v1.0.0+a"), Authorities: []byte("roots"), Binaries: []artifact.Binary{
		binaryFor("amd64"), binaryFor("arm64"),
	}}
	tarball, file := must(image.Tarball()), filepath.Join(t.TempDir(), "image.tar")
	if err := os.WriteFile(file, tarball, 0o600); err != nil || !bytes.Equal(tarball, must(image.Tarball())) {
		t.Fatalf("want the same bytes twice (%v)", err)
	}
	store := must(oci.NewFromTar(t.Context(), file))
	fetch := func(blob spec.Descriptor, into any) { // FetchAll verifies the digest and the size
		if err := json.Unmarshal(must(content.FetchAll(t.Context(), store, blob)), into); err != nil {
			t.Fatal(err)
		}
	}
	var index spec.Index
	fetch(must(store.Resolve(t.Context(), "v1.0.0_a")), &index)
	for i, architecture := range []string{"amd64", "arm64"} {
		var (
			manifest spec.Manifest
			config   spec.Image
		)
		fetch(index.Manifests[i], &manifest)
		fetch(manifest.Config, &config)
		entries, plain := unpack(must(content.FetchAll(t.Context(), store, manifest.Layers[0])))
		if index.Manifests[i].Platform.Architecture != architecture || config.Architecture != architecture || config.RootFS.DiffIDs[0] != plain ||
			config.Config.User != "65532:65532" || config.Config.Entrypoint[0] != "/postern" {
			t.Errorf("for %s, got %+v", architecture, config)
		}
		if diff := cmp.Diff([]string{
			"drwxr-xr-x etc/ ", "drwxr-xr-x etc/ssl/ ", "drwxr-xr-x etc/ssl/certs/ ", "-rw-r--r-- etc/ssl/certs/ca-certificates.crt roots",
			"-rwxr-xr-x postern for " + architecture, "dtrwxrwxrwx tmp/ ",
			"drwxr-xr-x usr/ ", "drwxr-xr-x usr/bin/ ", "-rwxr-xr-x usr/bin/helm helm for " + architecture,
			"drwxr-xr-x usr/share/ ", "drwxr-xr-x usr/share/licenses/ ", "drwxr-xr-x usr/share/licenses/helm/ ",
			"-rw-r--r-- usr/share/licenses/helm/LICENSE terms",
		}, entries); diff != "" {
			t.Error(diff)
		}
	}
}

func TestArchiveAndChecksum(t *testing.T) {
	entries, _ := unpack(must(artifact.Archive(archive.File{Name: "postern", Mode: artifact.Executable, Content: []byte("a")})))
	if diff := cmp.Diff([]string{"-rwxr-xr-x postern a"}, entries); diff != "" {
		t.Error(diff)
	}
	if got := artifact.Checksum("a.zip", []byte("abc")); got != "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad  a.zip\n" {
		t.Errorf("got %q", got)
	}
}
