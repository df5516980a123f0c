package manual

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	t.Parallel()
	files := repository(t)
	for _, name := range filesIn(t, files, ".md", "README.md", "docs", "examples") {
		for _, problem := range brokenLinks(t, files, name) {
			t.Errorf("%s: %s", name, problem)
		}
	}
}

func TestABrokenLinkIsFound(t *testing.T) {
	files := fstest.MapFS{
		"b.md": {Data: []byte("# `postern run`: what's [new](b.md)?\n## Twice\n## Twice\n```sh\n# comment\n```\n")},
		"docs/a.md": {Data: []byte("# Top\n[](#top) [](../b.md#postern-run-whats-new) [](../b.md#twice-1) [](../docs)\n" +
			"[](https://example.com#x)\n\n| a |\n|---|\n| [](b.md) ![](gone.svg) [](#gone) [](../b.md#comment) `[](code.md)` |\n")},
	}
	want := []string{
		"there is no file docs/b.md", "there is no file docs/gone.svg", "docs/a.md has no heading #gone", "b.md has no heading #comment",
	}
	if diff := cmp.Diff(want, brokenLinks(t, files, "docs/a.md")); diff != "" {
		t.Error(diff)
	}
}

func TestEveryPageIsInTheIndex(t *testing.T) {
	t.Parallel()
	const index = "docs/README.md"
	files := repository(t)
	links := readOutline(t, files, index).links
	for _, name := range filesIn(t, files, ".md", "docs") {
		if name != index && !slices.Contains(links, link{file: name}) {
			t.Errorf("%s has no link to %s", index, name)
		}
	}
}

// pageInSource matches a page's path, after the heading that a message sends its reader to, if there is one.
// A name of one letter is a file that a test made up.
var pageInSource = regexp.MustCompile(`(?:"([^"]+)" in )?(docs/[a-z/-]{2,}\.md)`)

func TestEveryPageThatTheSourceNamesExists(t *testing.T) {
	t.Parallel()
	files := repository(t)
	for _, name := range slices.Concat(filesIn(t, files, ".go", "."), filesIn(t, files, ".tmpl", ".")) {
		for _, match := range pageInSource.FindAllStringSubmatch(readFile(t, files, name), -1) {
			if problem := (link{file: match[2], anchor: anchorOf(match[1])}).problem(t, files); problem != "" {
				t.Errorf("%s: %s", name, problem)
			}
		}
	}
}

var (
	messageTable = regexp.MustCompile(`(?m)^\| Message \|.*\n(?:\|.*\n)+`)
	messageCell  = regexp.MustCompile("(?m)^\\| `([^`]+)`")
)

func TestTroubleshootingQuotesRealMessages(t *testing.T) {
	t.Parallel()
	files := repository(t)
	var source strings.Builder
	for _, name := range filesIn(t, files, ".go", ".") {
		if !strings.HasSuffix(name, "_test.go") {
			source.WriteString(readFile(t, files, name))
		}
	}

	tables := messageTable.FindAllString(readFile(t, files, "docs/troubleshooting.md"), -1)
	cells := messageCell.FindAllStringSubmatch(strings.Join(tables, ""), -1)
	if cells == nil {
		t.Fatal("the page has no table of messages")
	}
	for _, cell := range cells {
		for part := range strings.SplitSeq(cell[1], "...") {
			if !strings.Contains(source.String(), strings.TrimSpace(part)) {
				t.Errorf("no message has %q, which is quoted in %q", part, cell[1])
			}
		}
	}
}

func repository(t *testing.T) fs.FS { return os.DirFS(sandboxtest.Repository(t)) }

func readFile(t *testing.T, files fs.FS, name string) string {
	t.Helper()
	return string(must.Get(fs.ReadFile(files, name))(t))
}

// filesIn lists the files with an extension below some paths, apart from hidden folders and tests' data.
func filesIn(t *testing.T, files fs.FS, extension string, roots ...string) (names []string) {
	t.Helper()
	for _, root := range roots {
		must.Succeed(t, fs.WalkDir(files, root, func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.IsDir() && name != root && (entry.Name() == "testdata" || strings.HasPrefix(entry.Name(), ".")):
				return fs.SkipDir
			case path.Ext(name) == extension:
				names = append(names, name)
			}
			return nil
		}))
	}
	if names == nil {
		t.Fatalf("there is no %s file in %s", extension, roots)
	}
	return names
}

// A link leads to a file, by its path from the top of the repository, and perhaps to a heading there.
type link struct{ file, anchor string }

// problem is empty if the link leads somewhere.
func (l link) problem(t *testing.T, files fs.FS) string {
	if _, err := fs.Stat(files, l.file); err != nil {
		return "there is no file " + l.file
	}
	if l.anchor != "" && !slices.Contains(readOutline(t, files, l.file).anchors, l.anchor) {
		return l.file + " has no heading #" + l.anchor
	}
	return ""
}

func brokenLinks(t *testing.T, files fs.FS, name string) (problems []string) {
	for _, l := range readOutline(t, files, name).links {
		if problem := l.problem(t, files); problem != "" {
			problems = append(problems, problem)
		}
	}
	return problems
}

// An outline is a page's relative links, and the anchors of its headings.
type outline struct {
	links   []link
	anchors []string
}

func readOutline(t *testing.T, files fs.FS, name string) (o outline) {
	source := []byte(readFile(t, files, name))
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	for _, node := range descendants(document) {
		switch node := node.(type) {
		case *ast.Heading:
			o.addHeading(plainText(node, source))
		case *ast.Link:
			o.addLink(t, name, node.Destination)
		case *ast.Image:
			o.addLink(t, name, node.Destination)
		}
	}
	return o
}

// addHeading numbers a heading that the page already has, as GitHub does.
func (o *outline) addHeading(title string) {
	anchor := anchorOf(title)
	for n := 1; slices.Contains(o.anchors, anchor); n++ {
		anchor = fmt.Sprintf("%s-%d", anchorOf(title), n)
	}
	o.anchors = append(o.anchors, anchor)
}

func (o *outline) addLink(t *testing.T, page string, destination []byte) {
	target := must.Get(url.Parse(string(destination)))(t)
	switch {
	case target.IsAbs():
	case target.Path == "":
		o.links = append(o.links, link{page, target.Fragment})
	default:
		o.links = append(o.links, link{path.Join(path.Dir(page), target.Path), target.Fragment})
	}
}

var punctuation = regexp.MustCompile(`[^\pL\pN _-]`)

// anchorOf is the anchor that GitHub and GitLab give a heading.
func anchorOf(title string) string {
	return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title), ""), " ", "-")
}

func descendants(parent ast.Node) (nodes []ast.Node) {
	for child := parent.FirstChild(); child != nil; child = child.NextSibling() {
		nodes = append(append(nodes, child), descendants(child)...)
	}
	return nodes
}

func plainText(parent ast.Node, source []byte) string {
	var plain strings.Builder
	for _, node := range descendants(parent) {
		if leaf, isText := node.(*ast.Text); isText {
			plain.Write(leaf.Value(source))
		}
	}
	return plain.String()
}
