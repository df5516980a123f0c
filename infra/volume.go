package infra

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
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
	maxFileBytes    = 900 << 10
	maxPayloadBytes = 3 << 20
	// Helm keeps a release in one Secret: the chart and its output, compressed and in base64.
	helmSafeBytes = 350 << 10
	maxKeyLength  = 200
)

// A part is a ConfigMap or a Secret that holds some of the payload.
type part struct {
	kind, name string
	files      Files
}

// mountPayload spreads the payload over objects, and tells each component how to put it back together.
func (d *Spec) mountPayload() ([]*unstructured.Unstructured, error) {
	if err := d.checkSize(d.payload.common, d.payload.provisioning); err != nil {
		return nil, err
	}
	common := split("ConfigMap", string(d.derived.Name)+"-config", d.payload.common)
	all := append(slices.Clone(common), split("Secret", d.nameOf(provisioner)+"-files", d.payload.provisioning)...)
	for r, c := range d.derived.Components {
		parts := common
		if r == provisioner {
			parts = all
		}
		c.Sources, c.ContentHash = nil, hashOf(parts)
		for _, p := range parts {
			c.Sources = append(c.Sources, p.source())
		}
		c.Sources = append(c.Sources, d.credentialSources(r)...)
	}
	objects := make([]*unstructured.Unstructured, len(all))
	for i, p := range all {
		objects[i] = p.object()
		objects[i].SetNamespace(d.derived.Namespace)
		objects[i].SetLabels(d.derived.Labels)
	}
	return objects, nil
}

// checkSize refuses what no cluster would take, and notes what only some ways of installing would not.
func (d *Spec) checkSize(sets ...Files) error {
	const advice = "serve large policies as an https:// or oci:// bundle"
	total := 0
	for _, files := range sets {
		for _, name := range files.names() {
			if total += len(files[name]); len(files[name]) > maxFileBytes {
				return fault.TooLarge.Errorf("%s is larger than the %d KiB that a ConfigMap can carry; %s", path.Base(name), maxFileBytes>>10, advice)
			}
			if len(files[name]) > partBytes {
				d.note("%s is larger than %d KiB, so kubectl apply needs --server-side.", path.Base(name), partBytes>>10)
			}
		}
	}
	if total > maxPayloadBytes {
		return fault.TooLarge.Errorf("the configuration's files are larger than %d MiB together; %s", maxPayloadBytes>>20, advice)
	}
	if total > helmSafeBytes {
		d.note("The configuration's files are larger than %d KiB together, which may not fit a release of Helm or Zarf; if not, %s.", helmSafeBytes>>10, advice)
	}
	return nil
}

func split(kind, name string, files Files) []part {
	var parts []part
	size := 0
	for _, file := range files.names() {
		if size += len(files[file]); len(parts) == 0 {
			parts = append(parts, part{kind, name, Files{}})
		} else if size > partBytes {
			parts, size = append(parts, part{kind, fmt.Sprintf("%s-%d", name, len(parts)+1), Files{}}), len(files[file])
		}
		parts[len(parts)-1].files[file] = files[file]
	}
	return parts
}

// keyOf gives a path a key, which may hold no slash.
func keyOf(file string) string {
	if path.Dir(file) == "." {
		return file
	}
	base, sum := plainName(path.Base(file)), sha256.Sum256([]byte(file))
	return fmt.Sprintf("%x-%s", sum[:6], base[:min(len(base), maxKeyLength)])
}

func (p part) source() corev1.VolumeProjection {
	reference := corev1.LocalObjectReference{Name: p.name}
	var items []corev1.KeyToPath
	for _, file := range p.files.names() {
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

// credentialSources are optional, so that a missing key is an error that names it and not a pod that never starts.
func (d *Spec) credentialSources(r role) []corev1.VolumeProjection {
	projection := &corev1.SecretProjection{Optional: new(true)}
	projection.Name = CredentialsSecret(d.derived.Name)
	for _, c := range d.payload.credentialsOf(r) {
		if c.Installed.File != "" {
			projection.Items = append(projection.Items, corev1.KeyToPath{Key: c.Key, Path: c.Installed.File})
		}
	}
	return onlyIf(len(projection.Items) > 0, corev1.VolumeProjection{Secret: projection})
}

func hashOf(parts []part) string {
	hash := sha256.New()
	for _, p := range parts {
		for _, file := range p.files.names() {
			fmt.Fprintf(hash, "%q %q\n", file, p.files[file])
		}
	}
	return hex.EncodeToString(hash.Sum(nil))
}
