package infra

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"
)

const manifestsFolder, chartFolder, confinementFolder = "manifests", "chart", "confinement"

// ZarfNamespace holds Zarf's agent, whose webhook fails closed on Postern's pods. If Postern's did the same
// on Zarf's, neither could come back after both were down.
const ZarfNamespace = "zarf"

type zarfPackage struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   map[string]string `json:"metadata"`
	Components []zarfComponent   `json:"components"`
}

type zarfComponent struct {
	Name      string        `json:"name"`
	Required  bool          `json:"required"`
	Images    []string      `json:"images"`
	Manifests []zarfRelease `json:"manifests,omitempty"`
	Charts    []zarfRelease `json:"charts,omitempty"`
}

// A zarfRelease is a chart or a set of manifests. Zarf installs each with Helm, and waits for it before the next.
type zarfRelease struct {
	Name      string   `json:"name"`
	Namespace string   `json:"namespace"`
	Files     []string `json:"files,omitempty"`
	LocalPath string   `json:"localPath,omitempty"`
	Version   string   `json:"version,omitempty"`
}

// ZarfOfManifests gives a Zarf package of the plain manifests.
func (s *Spec) ZarfOfManifests(lookup Lookup) (Files, error) {
	files, err := s.YAML(lookup)
	if err != nil {
		return nil, err
	}
	// Each file is a release of its own, or Helm would sort them together by kind.
	var releases []zarfRelease
	for _, name := range files.names() {
		_, title, _ := strings.Cut(strings.TrimSuffix(name, ".yaml"), "-")
		file := path.Join(manifestsFolder, name)
		releases = append(releases, zarfRelease{Name: title, Namespace: s.derived.Namespace, Files: []string{file}})
	}
	// Zarf takes namespaces out of a release, which would leave the first one empty.
	releases[1].Files = append(releases[0].Files, releases[1].Files...)
	return s.zarf(zarfComponent{Manifests: releases[1:]}, files.under(manifestsFolder))
}

// ZarfOfChart gives a Zarf package of the Helm chart, which makes its secrets when it is deployed.
func (s *Spec) ZarfOfChart() (Files, error) {
	files, err := s.Chart()
	if err != nil {
		return nil, err
	}
	chart := zarfRelease{
		Name: string(s.derived.Name), Namespace: s.derived.Namespace, LocalPath: chartFolder, Version: semanticVersion(s.module.Version),
	}
	content := files.under(chartFolder)
	if s.derived.Confinement == nil {
		return s.zarf(zarfComponent{Charts: []zarfRelease{chart}}, content)
	}

	first := chart
	first.Name, first.LocalPath = chart.Name+"-confinement", confinementFolder
	confinement, err := s.confinementChart(first)
	if err != nil {
		return nil, err
	}
	maps.Copy(content, confinement.under(confinementFolder))
	return s.zarf(zarfComponent{Charts: []zarfRelease{first, chart}}, content)
}

// confinementChart holds a copy of the policy that confines the provisioner, to be installed first. Zarf runs
// Helm with a post-renderer, under which the main chart's bindings are written before its own policy.
func (s *Spec) confinementChart(release zarfRelease) (Files, error) {
	metadata := metav1.ObjectMeta{Name: release.Name, Labels: s.derived.Labels}
	api := admissionv1.SchemeGroupVersion.String()
	policy, policyErr := yaml.Marshal(admissionv1.ValidatingAdmissionPolicy{
		TypeMeta: metav1.TypeMeta{APIVersion: api, Kind: "ValidatingAdmissionPolicy"}, ObjectMeta: metadata, Spec: *s.derived.Confinement,
	})
	binding, bindingErr := yaml.Marshal(admissionv1.ValidatingAdmissionPolicyBinding{
		TypeMeta: metav1.TypeMeta{APIVersion: api, Kind: "ValidatingAdmissionPolicyBinding"}, ObjectMeta: metadata,
		Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: release.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		},
	})
	definition, err := yaml.Marshal(map[string]string{"apiVersion": "v2", "name": release.Name, "version": release.Version})
	return Files{
		"Chart.yaml":                 definition,
		"derived/confinement.yaml":   slices.Concat(policy, []byte("---\n"), binding),
		"templates/confinement.yaml": []byte(`{{ .Files.Get "derived/confinement.yaml" }}` + "\n"),
	}, errors.Join(policyErr, bindingErr, err)
}

func (s *Spec) zarf(c zarfComponent, content Files) (Files, error) {
	chosen, err := valuesOf(s.module)
	if err != nil {
		return nil, err
	}
	c.Name, c.Required = string(s.derived.Name), true
	images := sets.New(chosen.Image)
	if chosen.Redis.Enabled {
		images.Insert(chosen.Redis.Image)
	}
	for _, runner := range s.module.Config.Runners {
		images.Insert(runner.Image)
	}
	c.Images = sets.List(images)

	definition, err := yaml.Marshal(zarfPackage{
		APIVersion: "zarf.dev/v1alpha1", Kind: "ZarfPackageConfig", Components: []zarfComponent{c},
		Metadata: map[string]string{"name": c.Name, "version": semanticVersion(s.module.Version)},
	})
	files := Files{"zarf.yaml": append([]byte(generated), definition...)}
	maps.Copy(files, content)
	return files, err
}
