package infra

import (
	"embed"
	"errors"
	"io/fs"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"
)

const (
	valuesFile = "values.yaml"
	moduleFile = "derived/module.yaml"
	generated  = "# Written by postern manifests. Change postern.yaml and run it again, instead of editing this.\n"
)

//go:embed all:chart
var chartSources embed.FS

// Chart gives a Helm chart, which holds no secret of its own making.
func (s *Spec) Chart() (Files, error) {
	files, err := s.chartFiles()
	if err != nil {
		return nil, err
	}
	var schemaErr error
	files["values.schema.json"], schemaErr = valuesSchema()
	files["Chart.yaml"], err = yaml.Marshal(map[string]string{
		"apiVersion": "v2", "type": "application", "name": string(s.derived.Name),
		"description": "Postern: admission policies and preview environments",
		"version":     semanticVersion(s.module.Version), "appVersion": s.module.Version,
		"kubeVersion": ">=1.30.0-0", // for ValidatingAdmissionPolicy
	})
	return files, errors.Join(schemaErr, err)
}

// chartFiles gives what rendering needs: the templates, the values and the derived files.
func (s *Spec) chartFiles() (Files, error) {
	files := Files{}
	err := fs.WalkDir(chartSources, "chart", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[strings.TrimPrefix(name, "chart/")], err = chartSources.ReadFile(name)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	chosen, err := valuesOf(s.module)
	if err != nil {
		return nil, err
	}
	var failures [4]error
	files[valuesFile], failures[0] = chosen.document()
	files[moduleFile], failures[1] = yaml.Marshal(s.derived)
	files["derived/crds.yaml"], failures[2] = encodeObjects(crdsOf(s.module))
	files["derived/configuration.yaml"], failures[3] = encodeObjects(s.configObjects)
	return files, errors.Join(failures[:]...)
}

// crdsOf gives the capabilities' definitions. Deleting one deletes its objects, so Helm
// is told to keep them. That goes for plain manifests too, which Zarf installs with Helm.
func crdsOf(m Module) []*unstructured.Unstructured {
	crds := m.Capabilities.CRDs()
	for _, crd := range crds {
		crd.SetLabels(labels.Merge(crd.GetLabels(), Labels(m.Config.Name)))
		crd.SetAnnotations(labels.Merge(crd.GetAnnotations(), map[string]string{"helm.sh/resource-policy": "keep"}))
	}
	return crds
}

func encodeObjects(objects []*unstructured.Unstructured) ([]byte, error) {
	var stream []byte
	for _, object := range objects {
		encoded, err := yaml.Marshal(object.Object)
		if err != nil {
			return nil, err
		}
		stream = append(append(stream, "---\n"...), encoded...)
	}
	return stream, nil
}

var (
	semantic        = regexp.MustCompile(`^v?(\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?)$`)
	notInPrerelease = regexp.MustCompile(`[^0-9A-Za-z-]`)
)

// semanticVersion gives a version that Helm accepts, even for a build that has only a commit or no version at all.
func semanticVersion(version string) string {
	if found := semantic.FindStringSubmatch(version); found != nil {
		return found[1]
	}
	return "0.0.0-build-" + notInPrerelease.ReplaceAllString(version, "-")
}
