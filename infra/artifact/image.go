package artifact

import (
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"postern.dev/postern/internal/document/archive"
)

// The user is given by number, so that a kubelet can tell that it is not root.
const nonRootUser = "65532:65532"

// An Image holds only the binary, Helm, and the certificate authorities that it trusts.
type Image struct {
	// Name is a repository and a tag, such as postern:1.0.
	Name, Version string
	Authorities   []byte
	// Binaries are static ones for Linux. A Docker that cannot load an index takes the first.
	Binaries []Binary
}

var notInTag = regexp.MustCompile(`[^\w.-]`)

// ImageName is a version's image, unless another name is chosen.
func ImageName(version string) string { return "postern:" + notInTag.ReplaceAllString(version, "_") }

// A Binary is the program for one architecture, with the Helm that goes beside it.
type Binary struct {
	Architecture string
	Content      []byte
	Helm         Helm
}

// A layout collects the files of an OCI image layout, and the errors met in making them.
type layout struct {
	files []archive.File
	err   error
}

// Tarball gives the image as a tar of an OCI image layout, which `docker load` also reads.
func (i Image) Tarball() ([]byte, error) {
	l := &layout{}
	var manifests []oci.Descriptor
	for _, binary := range i.Binaries {
		manifest := l.addPlatform(i, binary)
		descriptor := l.addBlob(oci.MediaTypeImageManifest, l.encode(manifest))
		descriptor.Platform = &oci.Platform{OS: "linux", Architecture: binary.Architecture}
		manifests = append(manifests, descriptor)
		if len(manifests) == 1 {
			l.addFile("manifest.json", l.encode([]map[string]any{{
				"Config": blobPath(manifest.Config), "RepoTags": []string{i.Name}, "Layers": []string{blobPath(manifest.Layers[0])},
			}}))
		}
	}
	whole := l.addBlob(oci.MediaTypeImageIndex, l.encode(indexOf(manifests...)))
	tag := i.Name[strings.LastIndex(i.Name, ":")+1:]
	whole.Annotations = map[string]string{oci.AnnotationRefName: tag, "io.containerd.image.name": qualified(i.Name)}
	l.addFile(oci.ImageIndexFile, l.encode(indexOf(whole)))
	l.addFile(oci.ImageLayoutFile, l.encode(oci.ImageLayout{Version: oci.ImageLayoutVersion}))
	if l.err != nil {
		return nil, l.err
	}
	return archive.Tar(l.files, archive.Options{Modified: epoch()})
}

func (l *layout) addPlatform(i Image, binary Binary) oci.Manifest {
	plain, tarErr := archive.Tar([]archive.File{
		{Name: "etc/", Mode: Executable}, {Name: "etc/ssl/", Mode: Executable}, {Name: "etc/ssl/certs/", Mode: Executable},
		{Name: "etc/ssl/certs/ca-certificates.crt", Mode: Plain, Content: i.Authorities},
		{Name: "postern", Mode: Executable, Content: binary.Content},
		{Name: "tmp/", Mode: fs.ModeSticky | fs.ModePerm},
		{Name: "usr/", Mode: Executable}, {Name: "usr/bin/", Mode: Executable},
		{Name: "usr/bin/helm", Mode: Executable, Content: binary.Helm.Program},
		{Name: "usr/share/", Mode: Executable}, {Name: "usr/share/licenses/", Mode: Executable},
		{Name: "usr/share/licenses/helm/", Mode: Executable},
		{Name: "usr/share/licenses/helm/LICENSE", Mode: Plain, Content: binary.Helm.Licence},
	}, archive.Options{Modified: epoch()})
	compressed, err := archive.Gzip(plain)
	l.err = errors.Join(l.err, tarErr, err)
	config := oci.Image{
		Platform: oci.Platform{OS: "linux", Architecture: binary.Architecture},
		RootFS:   oci.RootFS{Type: "layers", DiffIDs: []digest.Digest{digest.FromBytes(plain)}},
		Config: oci.ImageConfig{
			User: nonRootUser, Entrypoint: []string{"/postern"}, Cmd: []string{"serve"}, WorkingDir: "/",
			Env:    []string{"HOME=/tmp", "PATH=/usr/local/bin:/usr/bin:/bin"},
			Labels: map[string]string{oci.AnnotationTitle: "Postern", oci.AnnotationVersion: i.Version, oci.AnnotationLicenses: "Apache-2.0"},
		},
	}
	return oci.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: oci.MediaTypeImageManifest,
		Config: l.addBlob(oci.MediaTypeImageConfig, l.encode(config)),
		Layers: []oci.Descriptor{l.addBlob(oci.MediaTypeImageLayerGzip, compressed)},
	}
}

func indexOf(manifests ...oci.Descriptor) oci.Index {
	return oci.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: oci.MediaTypeImageIndex, Manifests: manifests}
}

func (l *layout) addBlob(mediaType string, content []byte) oci.Descriptor {
	descriptor := oci.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(content), Size: int64(len(content))}
	l.addFile(blobPath(descriptor), content)
	return descriptor
}

func (l *layout) addFile(name string, content []byte) {
	l.files = append(l.files, archive.File{Name: name, Mode: Plain, Content: content})
}

func (l *layout) encode(value any) []byte {
	encoded, err := json.Marshal(value)
	l.err = errors.Join(l.err, err)
	return encoded
}

func blobPath(blob oci.Descriptor) string {
	return path.Join(oci.ImageBlobsDir, blob.Digest.Algorithm().String(), blob.Digest.Encoded())
}

// qualified spells a name out as a kubelet does, for containerd stores an imported image under exactly this.
func qualified(name string) string {
	first, _, nested := strings.Cut(name, "/")
	switch {
	case !nested:
		return "docker.io/library/" + name
	case !strings.ContainsAny(first, ".:") && first != "localhost":
		return "docker.io/" + name
	}
	return name
}
