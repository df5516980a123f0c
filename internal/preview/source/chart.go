package source

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/internal/naming"
)

// A chartCopy is a chart's files, with the local charts that it depends on under charts/.
type chartCopy struct {
	root, name string
	files      map[string]chartFileCopy
	parser     document.Parser
	// valuesFolder is what the blueprint's files of values are counted from.
	valuesFolder string
	// remote lists the dependencies that are not among the files.
	remote []dependency
}

type chartFileCopy struct {
	source string
	data   []byte
}

func chartFiles(from *loader, root string) (*chartCopy, error) {
	c := &chartCopy{root: root, valuesFolder: root, files: map[string]chartFileCopy{}, parser: from.chartParser()}
	name, err := c.addChart(from, root, ".")
	c.name = name
	return c, err
}

// addChart copies a chart and its file:// dependencies, and returns its name.
func (c *chartCopy) addChart(from *loader, source, target string) (string, error) {
	if err := c.addFolder(from, source, target); err != nil {
		return "", err
	}
	docs, err := c.parser.Parse(path.Join(source, chartFile), c.files[path.Join(target, chartFile)].data)
	if err != nil {
		return "", err
	}
	if len(docs) == 0 {
		return "", fault.Invalid.Errorf("%s: missing or empty", path.Join(source, chartFile))
	}
	return object.String(docs[0].Object().Object, "name"), c.addDependencies(from, source, target)
}

func (c *chartCopy) addDependencies(from *loader, source, target string) error {
	declared, err := c.dependenciesOf(target, chartFile, "requirements.yaml")
	if err != nil {
		return err
	}
	for _, dependency := range object.Maps(declared.Object().Object, "dependencies") {
		name, repository := object.String(dependency, "name"), object.String(dependency, "repository")
		place := path.Join(target, "charts", naming.Slug(name))
		if repository == "" || c.has(place) || c.has(path.Join(target, "charts", name)) {
			continue
		}
		location, local := strings.CutPrefix(repository, "file://")
		if !local {
			if err := c.addRemote(dependency, declared.File, target); err != nil {
				return err
			}
			continue
		}
		folderName := path.Join(source, location)
		inside := !path.IsAbs(location) && fs.ValidPath(folderName) && from.typeOf(highestFolder(source, location)) != missing
		if !inside || from.typeOf(path.Join(folderName, chartFile)) != regular {
			return declared.Errorf("the dependency %q is not a chart in the repository", name)
		}
		if _, err := c.addChart(from, folderName, place); err != nil {
			return err
		}
	}
	return nil
}

// has reports whether a subchart is there already, as a folder or packed.
func (c *chartCopy) has(place string) bool {
	for name := range c.files {
		version, packed := strings.CutPrefix(name, place+"-")
		packed = packed && strings.HasSuffix(version, ".tgz") && strings.ContainsAny(version[:1], "0123456789v")
		if packed || name == path.Join(place, chartFile) {
			return true
		}
	}
	return false
}

func (c *chartCopy) addFolder(from *loader, source, target string) error {
	if strings.Count(target, "/") > maxFolderDepth {
		return fault.TooLarge.Errorf("%s: folders or dependencies are more than %d deep", c.root, maxFolderDepth)
	}
	children, err := from.files.list(source)
	if err != nil {
		return err
	}
	for _, base := range children {
		child := path.Join(source, base)
		switch {
		case strings.HasPrefix(base, ".") && base != ".helmignore":
		case from.typeOf(child) == folder:
			err = c.addFolder(from, child, path.Join(target, base))
		default:
			file := chartFileCopy{source: child}
			file.data, err = from.read(child)
			c.files[path.Join(target, base)] = file
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *chartCopy) write(dir string, tokens *tokens) error {
	for _, name := range slices.Sorted(maps.Keys(c.files)) {
		data, err := c.content(name, tokens)
		if err != nil {
			return err
		}
		target := filepath.Join(dir, filepath.FromSlash(name))
		if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(target, data, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// content is what Helm gets of a file. Only Helm's own inputs are decoded as text, since a template may embed any other byte for byte.
func (c *chartCopy) content(name string, tokens *tokens) ([]byte, error) {
	file := c.files[name]
	_, besideChart := c.files[path.Join(path.Dir(name), chartFile)]
	switch base := path.Base(name); {
	case base == "values.yaml" && besideChart:
		return c.expandValuesFile(file.source, file.data, tokens.variables)
	case base == chartFile, slices.Contains(strings.Split(name, "/"), "templates"), strings.HasPrefix(name, "crds/"):
		text, err := document.Text(file.source, file.data)
		return tokens.hide(text), err
	}
	return tokens.hide(file.data), nil
}
