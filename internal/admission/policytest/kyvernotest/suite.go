// Package kyvernotest runs the tests that are written for Kyverno's CLI, in files named kyverno-test.yaml.
// Start at [Find], then [Suite.Run]. fixture.go reads what a suite names, and expect.go compares the outcomes.
package kyvernotest

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
)

const apiGroup = "cli.kyverno.io"

// A Suite is one Test. Its paths are relative to its file.
type Suite struct {
	spec   suiteSpec
	source document.Document
}

type suiteSpec struct {
	Policies         []string      `json:"policies"`
	Exceptions       []string      `json:"exceptions"`
	Resources        []string      `json:"resources"`
	ParamResources   []string      `json:"paramResources"`
	ClusterResources []string      `json:"clusterResources"`
	Variables        string        `json:"variables"`
	Values           *values       `json:"values"`
	UserInfo         string        `json:"userinfo"`
	Context          string        `json:"context"`
	Results          []expectation `json:"results"`

	// These are refused.
	JSONPayload     string            `json:"jsonPayload"`
	TargetResources []string          `json:"targetResources"`
	Checks          []json.RawMessage `json:"checks"`
}

// An expectation is one entry of a suite's results.
type expectation struct {
	Policy        string   `json:"policy"`
	Rule          string   `json:"rule"`
	Resources     []string `json:"resources"`
	ResourceSpecs []struct {
		Group     string `json:"group"`
		Version   string `json:"version"`
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
	} `json:"resourceSpecs"`
	Result           string `json:"result"`
	PatchedResources string `json:"patchedResources"`
}

// Find reads the suites in a folder and below it, or in one file. Hidden folders are searched too, as most suites are in one.
func Find(root string) ([]*Suite, error) {
	if _, err := os.Stat(root); errors.Is(err, fs.ErrNotExist) {
		return nil, nil // a built-in set
	}
	var suites []*Suite
	err := filepath.WalkDir(root+trailingSlash(root), func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case entry.IsDir(), !isSuiteFile(name, name == root):
			return nil
		}
		found, err := parse(name)
		suites = append(suites, found...)
		return err
	})
	return suites, fault.Invalid.Wrap(err)
}

// trailingSlash makes the walk follow a root that is a link to a folder.
func trailingSlash(root string) string {
	if info, err := os.Stat(root); err == nil && info.IsDir() {
		return string(filepath.Separator)
	}
	return ""
}

// isSuiteFile takes a file of any name if the user named it.
func isSuiteFile(name string, named bool) bool {
	extension := filepath.Ext(name)
	return (extension == ".yaml" || extension == ".yml") && (named || filepath.Base(name) == "kyverno-test"+extension)
}

func parse(file string) ([]*Suite, error) {
	docs, err := readDocuments(file)
	if err != nil {
		return nil, err
	}
	var suites []*Suite
	for _, doc := range docs {
		switch kind := doc.Object().GetKind(); {
		case !isSuiteFile(file, false) && (kind != "Test" || policies.Group(doc) != apiGroup):
			continue
		case kind != "Test" && kind != "": // an old suite has no kind
			return nil, doc.Errorf("its kind is %q, and must be Test", kind)
		}
		suite := &Suite{source: doc}
		if err := decode(doc, &suite.spec); err != nil {
			return nil, err
		}
		suites = append(suites, suite)
	}
	return suites, nil
}

func readDocuments(file string) ([]document.Document, error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	docs, err := document.Parse(file, content)
	return document.Flatten(docs), err
}

func decode(doc document.Document, into any) error {
	data, err := json.Marshal(doc.Value)
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return doc.Errorf("not a valid %s: %w", cmp.Or(doc.Object().GetKind(), "file for Kyverno's CLI"), err)
	}
	return nil
}

// check refuses a suite that would pass without testing all that it says.
func (s suiteSpec) check() error {
	switch {
	case s.JSONPayload != "":
		return errors.New("jsonPayload is not supported: Postern judges only Kubernetes objects")
	case len(s.TargetResources) > 0:
		return errors.New("targetResources are not supported: Postern mutates only the object of a request")
	case len(s.Checks) > 0:
		return errors.New("checks are JMESPath, which is not supported: write them as results")
	case len(s.Results) == 0:
		return errors.New("the test has no results")
	}
	return nil
}
