package rego

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/test/cases"
	"github.com/open-policy-agent/opa/v1/test/cases/testdata"
	"github.com/open-policy-agent/opa/v1/util"
	"github.com/valyala/fastjson"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
)

// notAPolicy matches why a case cannot be a policy: it uses a built-in of OPA's tests, or asks for
// all of data, which would include the rule that asks. A bundle's rules must also not clash with its data.
var notAPolicy = regexp.MustCompile(`undefined function test\.|is recursive|conflicting rule for data path`)

// Each of OPA's cases becomes a policy that reports the query's bindings. It is run twice, so that the memo answers too.
func TestOPAsConformanceCasesGiveTheirResults(t *testing.T) {
	t.Parallel()
	var total, applied int
	for _, name := range must.Get(fs.Glob(testdata.V1, "v1/*/*.yaml"))(t) {
		var file cases.Set
		must.Succeed(t, util.Unmarshal(must.Get(testdata.V1.ReadFile(name))(t), &file))
		for _, c := range file.Cases {
			total++
			if conforms(t, c) {
				applied++
			}
		}
	}
	t.Logf("%d of %d cases apply", applied, total)
	if total < 2000 || applied < total*9/10 {
		t.Errorf("the test has grown weak: %d of %d cases apply", applied, total)
	}
}

// conforms checks one case, and reports whether it applies.
func conforms(t *testing.T, c cases.TestCase) bool {
	rego := c.Query + "\n" + strings.Join(c.Modules, "\n")
	input, possible := inputOfCase(c, rego)
	if !possible || slices.ContainsFunc(refusedBuiltins, func(name string) bool { return strings.Contains(rego, name) }) {
		return false
	}
	wantsError := c.WantError != nil || c.WantErrorCode != nil
	p, err := programOfCase(c, input)
	if err != nil {
		if !wantsError && !notAPolicy.MatchString(err.Error()) {
			t.Errorf("%s: %v", c.Note, err)
		}
		return false
	}
	for range 2 {
		got, err := p.outcome(t.Context(), &policies.Request{Now: time.Now(), Conversions: new(policies.Conversions)})
		switch {
		case (err != nil) != wantsError:
			t.Errorf("%s: got the error %v, and an error is wanted: %t", c.Note, err, wantsError)
		case wantsError:
		case c.WantDefined != nil && *c.WantDefined != (len(got.findings) > 0):
			t.Errorf("%s: got %v, and a result is wanted: %t", c.Note, got.findings, *c.WantDefined)
		case c.WantResult != nil:
			compareBindings(t, c, got.findings)
		}
	}
	return true
}

// wholeInput matches a use of input itself, other than as the target of with.
var wholeInput = regexp.MustCompile(`\binput(?:\s*[\n,;)}\]]|\s*$| {| [!=]=?)`)

// inputOfCase fails where no review could be the input: for what JSON cannot hold, where a case turns on there being
// no input at all, and for half of a surrogate pair, which an apiserver has replaced before it calls a webhook.
func inputOfCase(c cases.TestCase, rego string) (*fastjson.Value, bool) {
	switch {
	case c.InputTerm != nil:
		value, err := fastjson.Parse(*c.InputTerm)
		return value, err == nil && !strings.Contains(c.Note, "lone surrogate")
	case c.Input == nil:
		return fastjson.MustParse("{}"), !wholeInput.MatchString(rego)
	}
	value, err := policies.EncodeJSON(c.Input)
	return value, err == nil
}

func programOfCase(c cases.TestCase, input *fastjson.Value) (*Program, error) {
	var bindings []string
	if c.WantResult != nil && len(*c.WantResult) > 0 {
		for _, name := range slices.Sorted(maps.Keys((*c.WantResult)[0])) {
			bindings = append(bindings, fmt.Sprintf("%q: %s", name, name))
		}
	}
	policy := fmt.Sprintf("package postern_case\ndeny contains json.marshal({%s}) if {\n%s\n}", strings.Join(bindings, ", "), c.Query)
	content := policies.Content{Modules: []policies.Module{{File: "0", Text: policy}}}
	for i, text := range c.Modules {
		content.Modules = append(content.Modules, policies.Module{File: fmt.Sprintf("test-%d.rego", i), Text: text})
	}
	if c.Data != nil {
		content.Data = *c.Data
	}
	packages, err := NewEngine(policies.Settings{Limits: policies.Limits{Timeout: time.Minute, Memory: 1 << 30}}).compileContent(content)
	if err != nil {
		return nil, err
	}
	p := packages[0].reviewPrograms()[0]
	p.conftest = !c.StrictError
	p.input = func(context.Context, *policies.Request) (*fastjson.Value, error) { return input, nil }
	return p, nil
}

func compareBindings(t *testing.T, c cases.TestCase, findings []policies.Finding) {
	normal := func(encoded []byte) *ast.Term {
		var bindings map[string]any
		must.Succeed(t, util.UnmarshalJSON(encoded, &bindings))
		for _, value := range bindings {
			if list, isList := value.([]any); isList && c.SortBindings {
				slices.SortFunc(list, util.Compare)
			}
		}
		return ast.NewTerm(ast.MustInterfaceToValue(bindings))
	}
	got, want := ast.NewSet(), ast.NewSet()
	for _, finding := range findings {
		got.Add(normal([]byte(finding.Message)))
	}
	for _, bindings := range *c.WantResult {
		want.Add(normal(must.Get(json.Marshal(bindings))(t)))
	}
	if got.Compare(want) != 0 {
		t.Errorf("%s: got %v, want %v", c.Note, got, want)
	}
}
