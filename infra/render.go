package infra

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"text/template"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/kube/apply"
)

// A Lookup finds an object of an earlier install, or gives nil. Through it a new install keeps the secrets of the last.
type Lookup func(apply.Ref) (*unstructured.Unstructured, error)

// A Manifest is the objects of one template.
type Manifest struct {
	File    string
	Objects []*unstructured.Unstructured
}

// Render gives the install's objects, in the order in which they are to be written.
func (s *Spec) Render(lookup Lookup) ([]Manifest, error) {
	files, err := s.chartFiles()
	if err != nil {
		return nil, err
	}
	var chosen dict
	if err := yaml.Unmarshal(files[valuesFile], &chosen); err != nil {
		return nil, err
	}
	templates := template.New("").Option("missingkey=zero")
	templates.Funcs(helmFunctions(templates, lookup))
	if _, err := templates.ParseFS(chartSources, "chart/templates/*"); err != nil {
		return nil, err
	}
	release := dict{"Service": "Postern", "Name": "", "Namespace": ""}
	root := dict{"Values": chosen, "Files": helmFiles(files), "Release": release}

	var manifests []Manifest
	for _, name := range files.names() {
		if !strings.HasPrefix(name, "templates/") || path.Ext(name) != ".yaml" {
			continue
		}
		manifest, err := renderTemplate(templates, path.Base(name), root)
		if err != nil {
			return nil, err
		}
		manifests = append(manifests, splitConfinement(manifest)...)
	}
	return slices.DeleteFunc(manifests, func(m Manifest) bool { return len(m.Objects) == 0 }), nil
}

// splitConfinement gives the provisioner's bindings a file after their policy's, for tools that sort each file by kind.
func splitConfinement(m Manifest) []Manifest {
	last := slices.IndexFunc(m.Objects, func(object *unstructured.Unstructured) bool {
		return object.GetKind() == "ValidatingAdmissionPolicyBinding"
	})
	if last < 0 {
		return []Manifest{m}
	}
	return []Manifest{{File: m.File, Objects: m.Objects[:last+1]}, {File: "35-provisioner-bindings.yaml", Objects: m.Objects[last+1:]}}
}

// YAML gives plain manifests, numbered in the order in which kubectl is to apply them.
func (s *Spec) YAML(lookup Lookup) (Files, error) {
	manifests, err := s.Render(lookup)
	if err != nil {
		return nil, err
	}
	files := Files{}
	for _, manifest := range manifests {
		encoded, err := encodeObjects(manifest.Objects)
		if err != nil {
			return nil, err
		}
		files[manifest.File] = append([]byte(generated), encoded...)
	}
	return files, nil
}

func renderTemplate(templates *template.Template, name string, root dict) (Manifest, error) {
	var text bytes.Buffer
	if err := templates.ExecuteTemplate(&text, name, root); err != nil {
		if failed, ok := errors.AsType[lookupError](err); ok {
			return Manifest{}, failed.cause
		}
		return Manifest{}, fmt.Errorf("render: %w", err)
	}
	objects, err := decodeObjects(name, text.Bytes())
	return Manifest{File: name, Objects: objects}, err
}

func decodeObjects(name string, text []byte) ([]*unstructured.Unstructured, error) {
	documents, err := document.Objects(name, text)
	objects := make([]*unstructured.Unstructured, len(documents))
	for i, found := range documents {
		objects[i] = found.Object()
	}
	return objects, err
}
