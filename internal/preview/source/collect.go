package source

import (
	"cmp"
	"context"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/plan"
)

// stdinName is what errors call standard input.
const stdinName = "(standard input)"

// Read loads the objects under local paths. The path "-" is stdin. Each origin
// is a path that opens from the working directory.
func Read(ctx context.Context, paths []string, stdin io.Reader, options Options) ([]plan.Object, error) {
	if options.Helm.IsPublished() {
		return readPublished(ctx, options)
	}
	return gather(func(each func(plan.Object)) error { return ReadEach(ctx, paths, stdin, options, each) })
}

// ReadEach is Read for local files alone. It hands on each object as it is read, so an error may come after some.
func ReadEach(ctx context.Context, paths []string, stdin io.Reader, options Options, each func(plan.Object)) error {
	c, err := collect(ctx, paths, stdin, options)
	if err != nil {
		return err
	}
	upload, base := c.upload()
	tree, err := upload.tree()
	if err != nil {
		return err
	}

	disk := c.disk        // The rest of the collector has another copy of every file.
	options.Exclude = nil // Collecting has applied the patterns already.
	return tree.loadEach(ctx, upload.Paths, options, func(object plan.Object) {
		if object.Origin.File != stdinName {
			object.Origin.File = disk.shown(path.Join(base, object.Origin.File))
		}
		each(object)
	})
}

// Collect gathers what a gateway needs to load local paths: the manifests, the
// charts, and whatever Kustomize reads. The path "-" is stdin.
func Collect(ctx context.Context, paths []string, stdin io.Reader, exclude []string) (Upload, error) {
	c, err := collect(ctx, paths, stdin, Options{Exclude: exclude})
	if err != nil {
		return Upload{}, err
	}
	upload, _ := c.upload()
	return upload, nil
}

// A collector loads local paths once, and keeps every file that was read for them.
type collector struct {
	loader     *loader
	disk       *disk
	workingDir string
	// relative means that the user gave no path from the root, and so expects to be shown none.
	relative bool
	entries  []string
}

func collect(ctx context.Context, paths []string, stdin io.Reader, options Options) (*collector, error) {
	workingDir, err := os.Getwd()
	if err == nil {
		workingDir, err = filepath.EvalSymlinks(workingDir)
	}
	if err != nil {
		return nil, err
	}
	c := &collector{loader: &loader{kept: map[string][]byte{}, visited: map[string]bool{}}, workingDir: workingDir}
	c.relative = !slices.ContainsFunc(paths, filepath.IsAbs)
	for _, given := range paths {
		if given == "-" {
			err = c.addStdin(stdin)
		} else {
			err = c.addPath(ctx, given, options)
		}
		if err != nil {
			return nil, err
		}
	}
	if len(c.entries) == 0 {
		return nil, noObjects(paths)
	}
	return c, nil
}

func (c *collector) addStdin(stdin io.Reader) error {
	if _, again := c.loader.kept[stdinName]; again || stdin == nil {
		return fault.Invalid.Errorf("standard input can be read only once, and only for the manifests")
	}
	data, err := readAll(stdin, stdinName)
	if err != nil {
		return err
	}
	c.entries = append(c.entries, stdinName)
	return c.loader.record(stdinName, data)
}

func (c *collector) addPath(ctx context.Context, given string, options Options) error {
	disk, name, err := openDisk(given, c.workingDir)
	if err != nil {
		return err
	}
	disk.relative = c.relative
	c.disk, c.loader.files = disk, disk
	entries, err := findEntries(disk, name, filepath.ToSlash(given), options.Exclude)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		switch {
		case entry.format == kustomization:
			_, err = kustomize(ctx, c.loader, entry.name, Options{}, disk.repository == "")
		case entry.format == chart:
			err = c.addChart(entry.name, options.Helm.ValuesFiles)
		case entry.name == name: // The user named it, so it may be a link, or a shell's pipe.
			var data []byte
			if data, err = readFile(given, given); err == nil {
				err = c.loader.record(name, data)
			}
		default:
			_, err = c.loader.read(entry.name)
		}
		if err != nil {
			return c.withShownNames(err)
		}
		c.entries = append(c.entries, entry.name)
	}
	return nil
}

func (c *collector) addChart(root string, valuesFiles []string) error {
	for _, name := range valuesFiles {
		if _, err := c.loader.read(path.Join(root, name)); err != nil {
			return err
		}
	}
	_, err := chartFiles(c.loader, root)
	return err
}

// withShownNames shortens the names in an error, which are relative to the disk's root.
func (c *collector) withShownNames(err error) error {
	prefix := c.workingName() + "/"
	return fault.KindOf(err).Errorf("%s", strings.NewReplacer("/"+prefix, "", prefix, "").Replace(err.Error()))
}

func (c *collector) workingName() string {
	name, _ := below(c.disk.volume, c.workingDir)
	return name
}

// baseFolder is the working directory if that holds all the files, or else the deepest folder that does.
func (c *collector) baseFolder() string {
	for name := range c.loader.kept {
		if name != stdinName {
			c.loader.visited[path.Dir(name)] = true
		}
	}
	base := ""
	for name := range c.loader.visited {
		base = cmp.Or(base, name)
		for base != "." && !strings.HasPrefix(name+"/", base+"/") {
			base = path.Dir(base)
		}
	}
	if base != "" && c.workingName() != "." && strings.HasPrefix(base+"/", c.workingName()+"/") {
		return c.workingName()
	}
	return base
}

// upload names the files relative to base, so that the rest of their paths stays private.
func (c *collector) upload() (upload Upload, base string) {
	base = c.baseFolder()
	relative := func(name string) string {
		if name == base {
			return "."
		}
		return strings.TrimPrefix(name, base+"/")
	}
	upload = Upload{Files: map[string]string{}, BinaryFiles: map[string][]byte{}}
	for name, data := range c.loader.kept {
		upload.add(relative(name), data)
	}
	for _, name := range c.entries {
		upload.Paths = append(upload.Paths, relative(name))
	}
	return upload, base
}
