package source

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strings"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/document/archive"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/internal/preview/source/chartrepo"
	"postern.dev/postern/plan"
)

const maxDependencies = 100

// A dependency is a chart that has to be fetched.
type dependency struct {
	chartrepo.Chart
	// declaredIn is the file that names it, and target the folder in the copy of the chart that needs it.
	declaredIn, target string
}

// dependenciesOf reads the list in one of a chart's files, or else in the file that charts of apiVersion v1 have for it.
func (c *chartCopy) dependenciesOf(target, name, v1Name string) (document.Document, error) {
	for _, base := range []string{name, v1Name} {
		file := c.files[path.Join(target, base)]
		docs, err := c.parser.Parse(file.source, file.data)
		if err != nil {
			return document.Document{}, err
		}
		if len(docs) > 0 && docs[0].Object().Object["dependencies"] != nil {
			return docs[0], nil
		}
	}
	return document.Document{}, nil
}

// addRemote notes a dependency to fetch, at the version in the chart's lock if it has one.
func (c *chartCopy) addRemote(declared map[string]any, declaredIn, target string) error {
	wanted := chartrepo.Chart{
		Repository: object.String(declared, "repository"), Name: object.String(declared, "name"), Version: versionOf(declared),
	}
	lock, err := c.dependenciesOf(target, "Chart.lock", "requirements.lock")
	if err != nil {
		return err
	}
	locked := lock.File == ""
	for _, entry := range object.Maps(lock.Object().Object, "dependencies") {
		if !locked && object.String(entry, "name") == wanted.Name && chartrepo.Satisfies(versionOf(entry), wanted.Version) {
			wanted.Version, locked = versionOf(entry), true
		}
	}
	switch {
	case !locked:
		return fault.Invalid.Errorf("%s: out of date: it has no version %.80s of %.80q; run 'helm dependency update'",
			lock.File, wanted.Version, wanted.Name)
	case len(c.remote) == maxDependencies:
		return fault.TooLarge.Errorf("%s: more than %d dependencies", c.root, maxDependencies)
	}
	c.remote = append(c.remote, dependency{Chart: wanted, declaredIn: declaredIn, target: target})
	return nil
}

// versionOf also reads a version that YAML took for a number, such as 1.2.
func versionOf(declared map[string]any) string {
	if declared["version"] == nil {
		return ""
	}
	return fmt.Sprint(declared["version"])
}

// fetchDependencies puts the archive of each remote dependency under charts/, as "helm dependency build" would.
func (c *chartCopy) fetchDependencies(ctx context.Context, from *loader, options Options) error {
	for _, wanted := range c.remote {
		if options.Charts == nil {
			return fault.Invalid.Errorf("%s: the dependency %.80q is not under charts/; run 'helm dependency build'", wanted.declaredIn, wanted.Name)
		}
		fetched, _, err := fetchChart(ctx, from, wanted.Chart, options.Helm.Repositories, options.Charts)
		if err != nil {
			return fmt.Errorf("%s: the dependency %.80q: %w", wanted.declaredIn, wanted.Name, err)
		}
		name := path.Join(wanted.target, "charts", wanted.Name+"-"+path.Base(filepath.ToSlash(fetched.Version))+".tgz")
		c.files[name] = chartFileCopy{source: name, data: fetched.Archive}
	}
	return nil
}

// fetchChart gives a chart's archive and the files in it, which count towards the loader's limits.
func fetchChart(
	ctx context.Context, from *loader, wanted chartrepo.Chart, allowed []chartrepo.Repository, fetcher *chartrepo.Fetcher,
) (chartrepo.Package, *Tree, error) {
	fetched, err := fetcher.Fetch(ctx, allowed, wanted)
	if err != nil {
		return fetched, nil, err
	}

	tree := newTree()
	limits := archive.Limits{PackedBytes: MaxBytes, UnpackedBytes: MaxBytes, Entries: MaxFiles}
	err = archive.Read(bytes.NewReader(fetched.Archive), limits, func(header *tar.Header, content io.Reader) error {
		_, inside, _ := strings.Cut(header.Name, "/")
		name, err := cleanName(inside)
		if err != nil || header.Typeflag != tar.TypeReg {
			return err
		}
		data, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		if err := from.record(name, data); err != nil {
			return err
		}
		return tree.add(name, data)
	})
	switch {
	case fault.KindOf(err) == fault.TooLarge:
		return fetched, nil, err
	case err != nil:
		return fetched, nil, fault.Invalid.Errorf("its archive: %w", err)
	case tree.typeOf(chartFile) != regular:
		return fetched, nil, fault.Invalid.Errorf("its archive has no %s", chartFile)
	}
	return fetched, tree, nil
}

// loadPublished renders the chart that the blueprint names. The tree supplies only its files of values.
func (t *Tree) loadPublished(ctx context.Context, options Options) (objects []plan.Object, err error) {
	wanted := options.Helm.Chart
	if wanted.Version, err = options.Variables.Text(wanted.Version); err != nil {
		return nil, fault.Invalid.Errorf("helm.chart.version: %w", err)
	}
	// The operator wrote this address, so it needs no entry. One that is there comes first, for its password or mirror.
	allowed := options.Helm.Repositories
	if !chartrepo.Allows(allowed, wanted) {
		allowed = append([]chartrepo.Repository{{URL: wanted.Repository}}, allowed...)
	}
	from := &loader{files: t}
	_, unpacked, err := fetchChart(ctx, from, wanted, allowed, options.Charts)
	if err != nil {
		return nil, fmt.Errorf("helm.chart %s: %w", wanted.Name, err)
	}

	chart := &chartCopy{
		root: wanted.Name, name: wanted.Name, valuesFolder: options.Folder, files: map[string]chartFileCopy{}, parser: from.chartParser(),
	}
	for name, data := range unpacked.contents {
		chart.files[name] = chartFileCopy{source: path.Join(wanted.Name, name), data: data}
	}
	return chart.render(ctx, from, options)
}

// readPublished is loadPublished with the files of values on disk.
func readPublished(ctx context.Context, options Options) ([]plan.Object, error) {
	tree := newTree()
	for _, base := range options.Helm.ValuesFiles {
		name := path.Join(options.Folder, base)
		data, err := readFile(filepath.FromSlash(name), name)
		if err != nil {
			return nil, err
		}
		tree.contents[name] = data
	}
	return tree.loadPublished(ctx, options)
}
