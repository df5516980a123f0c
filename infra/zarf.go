package infra

import (
	"maps"
	"path"
	"strings"

	"sigs.k8s.io/yaml"
)

const manifestsFolder, chartFolder = "manifests", "chart"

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
func (d *Spec) ZarfOfManifests(lookup Lookup) (Files, error) {
	files, err := d.YAML(lookup)
	if err != nil {
		return nil, err
	}
	// Each file is a release of its own, or Helm would sort them together by kind.
	var releases []zarfRelease
	for _, name := range files.names() {
		_, title, _ := strings.Cut(strings.TrimSuffix(name, ".yaml"), "-")
		releases = append(releases, zarfRelease{Name: title, Namespace: d.derived.Namespace, Files: []string{path.Join(manifestsFolder, name)}})
	}
	// Zarf takes namespaces out of a release, which would leave the first one empty.
	releases[1].Files = append(releases[0].Files, releases[1].Files...)
	return d.zarf(zarfComponent{Manifests: releases[1:]}, files.under(manifestsFolder))
}

// ZarfOfChart gives a Zarf package of the Helm chart, which makes its secrets when it is deployed.
func (d *Spec) ZarfOfChart() (Files, error) {
	files, err := d.Chart()
	if err != nil {
		return nil, err
	}
	chart := zarfRelease{Name: string(d.derived.Name), Namespace: d.derived.Namespace, LocalPath: chartFolder, Version: semanticVersion(d.module.Version)}
	return d.zarf(zarfComponent{Charts: []zarfRelease{chart}}, files.under(chartFolder))
}

func (d *Spec) zarf(c zarfComponent, content Files) (Files, error) {
	chosen, err := d.values()
	if err != nil {
		return nil, err
	}
	c.Name, c.Required = string(d.derived.Name), true
	c.Images = append(onlyIf(chosen.Redis.Enabled, chosen.Redis.Image), chosen.Image)
	for _, runner := range d.module.Config.Runners {
		c.Images = append(c.Images, runner.Image)
	}
	c.Images = sortedSet(c.Images)
	definition, err := yaml.Marshal(zarfPackage{
		APIVersion: "zarf.dev/v1alpha1", Kind: "ZarfPackageConfig", Components: []zarfComponent{c},
		Metadata: map[string]string{"name": c.Name, "version": semanticVersion(d.module.Version)},
	})
	files := Files{"zarf.yaml": append([]byte(generated), definition...)}
	maps.Copy(files, content)
	return files, err
}
