package bundled

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"path"
	"slices"
	"unicode"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/fault"
)

const (
	// An object of this size still fits the annotation in which kubectl apply keeps its copy.
	partBytes = 160 << 10
	// An object holds 1 MiB, and Helm reads a chart's file of up to 5 MiB.
	maxFileBytes  = 900 << 10
	maxTotalBytes = 3 << 20
	// Helm keeps a release in one Secret: the chart and its output, compressed and in base64.
	helmSafeBytes = 350 << 10
	maxKeyLength  = 200
)

// A part is a ConfigMap or a Secret that holds some of the files.
type part struct {
	kind, name string
	files      map[string][]byte
}

// CheckSize refuses files that no cluster would take, and notes those that only some ways of installing would not.
func (c *Config) CheckSize() (notes []string, err error) {
	const advice = "serve large policies as an https:// or oci:// bundle"
	total := 0
	for _, files := range []map[string][]byte{c.Common, c.Provisioner} {
		for _, file := range sortedPaths(files) {
			name, size := path.Base(file), len(files[file])
			if size > maxFileBytes {
				return nil, fault.TooLarge.Errorf("%s is larger than the %d KiB that a ConfigMap can carry; %s", name, maxFileBytes>>10, advice)
			}
			if size > partBytes {
				notes = append(notes, fmt.Sprintf("%s is larger than %d KiB, so kubectl apply needs --server-side.", name, partBytes>>10))
			}
			total += size
		}
	}
	if total > maxTotalBytes {
		return nil, fault.TooLarge.Errorf("the configuration's files are larger than %d MiB together; %s", maxTotalBytes>>20, advice)
	}
	if total > helmSafeBytes {
		notes = append(notes, fmt.Sprintf("The configuration's files are larger than %d KiB together, "+
			"which may not fit a release of Helm or Zarf; if not, %s.", helmSafeBytes>>10, advice))
	}
	return notes, nil
}

// Objects gives the ConfigMaps and Secrets over which the files are spread.
func (c *Config) Objects(labels map[string]string) []*unstructured.Unstructured {
	var objects []*unstructured.Unstructured
	for _, p := range c.parts(true) {
		object := p.object()
		object.SetNamespace(c.module.SystemNamespace())
		object.SetLabels(labels)
		objects = append(objects, object)
	}
	return objects
}

// Volume gives the sources of the volume that holds a component's files and credentials, and a hash of those files.
func (c *Config) Volume(isProvisioner bool) (sources []corev1.VolumeProjection, contentHash string) {
	hash := sha256.New()
	for _, p := range c.parts(isProvisioner) {
		sources = append(sources, p.source())
		for _, file := range sortedPaths(p.files) {
			fmt.Fprintf(hash, "%q %q\n", file, p.files[file])
		}
	}

	// The Secret is optional, so that a missing key is an error that names it, and not a pod that never starts.
	credentials := &corev1.SecretProjection{Optional: new(true)}
	credentials.Name = CredentialsSecret(c.module)
	for _, each := range c.SecretCredentials(isProvisioner) {
		credentials.Items = append(credentials.Items, corev1.KeyToPath{Key: each.Key, Path: each.Installed.File})
	}
	if len(credentials.Items) > 0 {
		sources = append(sources, corev1.VolumeProjection{Secret: credentials})
	}
	return sources, hex.EncodeToString(hash.Sum(nil))
}

func (c *Config) parts(isProvisioner bool) []part {
	parts := split("ConfigMap", string(c.module)+"-config", c.Common)
	if isProvisioner {
		parts = append(parts, split("Secret", string(c.module)+"-provisioner-files", c.Provisioner)...)
	}
	return parts
}

func split(kind, name string, files map[string][]byte) []part {
	var parts []part
	size := 0
	for _, file := range sortedPaths(files) {
		size += len(files[file])
		if len(parts) == 0 {
			parts = append(parts, part{kind, name, map[string][]byte{}})
		} else if size > partBytes {
			parts = append(parts, part{kind, fmt.Sprintf("%s-%d", name, len(parts)+1), map[string][]byte{}})
			size = len(files[file])
		}
		parts[len(parts)-1].files[file] = files[file]
	}
	return parts
}

func sortedPaths(files map[string][]byte) []string { return slices.Sorted(maps.Keys(files)) }

// keyOf gives a path a key, which may hold no slash.
func keyOf(file string) string {
	if path.Dir(file) == "." {
		return file
	}
	base := toKey(path.Base(file))
	sum := sha256.Sum256([]byte(file))
	return fmt.Sprintf("%x-%s", sum[:6], base[:min(len(base), maxKeyLength)])
}

func (p part) source() corev1.VolumeProjection {
	reference := corev1.LocalObjectReference{Name: p.name}
	var items []corev1.KeyToPath
	for _, file := range sortedPaths(p.files) {
		items = append(items, corev1.KeyToPath{Key: keyOf(file), Path: file})
	}
	if p.kind == "Secret" {
		return corev1.VolumeProjection{Secret: &corev1.SecretProjection{LocalObjectReference: reference, Items: items}}
	}
	return corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: reference, Items: items}}
}

func (p part) object() *unstructured.Unstructured {
	text, binary := map[string]string{}, map[string][]byte{}
	for file, content := range p.files {
		if p.kind == "ConfigMap" && survivesAsText(content) {
			text[keyOf(file)] = string(content)
		} else {
			binary[keyOf(file)] = content
		}
	}
	object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": p.kind, "data": text}}
	switch {
	case p.kind == "Secret":
		object.Object["data"] = binary
	case len(binary) > 0:
		object.Object["binaryData"] = binary
	}
	object.SetName(p.name)
	return object
}

// survivesAsText is false where YAML would change a byte, or where Helm would: it deletes "<no value>" from its output.
func survivesAsText(content []byte) bool {
	return utf8.Valid(content) && !bytes.Contains(content, []byte("<no value>")) &&
		!bytes.ContainsFunc(content, func(r rune) bool { return r != '\n' && r != '\t' && !unicode.IsPrint(r) })
}
