package kyvernotest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/policies"
	"postern.dev/postern/policies/kyverno"
)

// A Case is one expected result, for one object.
type Case struct {
	Name string
	File string
	Line int
	// Messages are those of the rules that failed.
	Messages []string
	// Err says why the case failed or, if Skipped, why it tests nothing.
	Err error
	// Skipped is set if Kyverno's CLI counts the case as passed although its expectation is not met.
	Skipped bool
}

// Run gives the suite's cases. A suite that cannot be loaded is one case that failed.
func (s *Suite) Run(ctx context.Context) []Case {
	f, err := s.load()
	if err != nil {
		return []Case{s.broken(err)}
	}
	verdicts := make([]verdict, len(f.objects))
	for i, object := range f.objects {
		if verdicts[i], err = f.judge(ctx, object); err != nil {
			return []Case{s.broken(err)}
		}
	}

	var cases []Case
	for i, expected := range s.spec.Results {
		at := Case{Name: path.Join(expected.Policy, expected.Rule), File: s.source.File, Line: s.source.LineOf("results", strconv.Itoa(i))}
		if err := expected.check(f.set); err != nil {
			at.Err = err
			cases = append(cases, at)
			continue
		}
		cases = append(cases, s.compareAll(at, expected, verdicts)...)
	}
	return cases
}

func (s *Suite) broken(err error) Case {
	return Case{Name: cmp.Or(s.source.Object().GetName(), "kyverno-test"), File: s.source.File, Line: s.source.Line, Err: err}
}

func (e expectation) check(set *policies.Set) error {
	switch {
	case !slices.Contains([]kyverno.Status{kyverno.Pass, kyverno.Fail, kyverno.Skip, kyverno.Error, warn}, kyverno.Status(e.Result)):
		return fmt.Errorf("result: %q is not pass, fail, skip, warn or error", e.Result)
	case !slices.ContainsFunc(set.Policies, func(p *policies.Policy) bool { return path.Base(p.Name) == path.Base(e.Policy) }):
		return fmt.Errorf("the test loads no policy %q", e.Policy)
	}
	return nil
}

// compareAll gives a case for each object that is named. As in Kyverno, naming none that exists names them all.
func (s *Suite) compareAll(at Case, expected expectation, verdicts []verdict) []Case {
	var cases []Case
	for _, name := range expected.Resources {
		if !slices.ContainsFunc(verdicts, func(v verdict) bool { return isNamed(v.given, name) }) {
			missing := at
			missing.Name, missing.Skipped, missing.Err = at.Name+"/"+name, true, errors.New("the test's resources hold no such object")
			cases = append(cases, missing)
		}
	}
	named := slices.DeleteFunc(slices.Clone(verdicts), func(v verdict) bool { return !expected.names(v.given) })
	if len(named) == 0 {
		named = verdicts
	}
	for _, v := range named {
		u := unstructured.Unstructured{Object: v.given}
		c := at
		c.Name += "/" + u.GetKind() + "/" + u.GetName()
		s.compare(&c, expected, v)
		cases = append(cases, c)
	}
	return cases
}

func isNamed(object map[string]any, name string) bool {
	u := unstructured.Unstructured{Object: object}
	return name == u.GetName() || name == u.GetNamespace()+"/"+u.GetName()
}

func (e expectation) names(object map[string]any) bool {
	u := unstructured.Unstructured{Object: object}
	for _, spec := range e.ResourceSpecs {
		if path.Join(spec.Group, spec.Version) == u.GetAPIVersion() && spec.Namespace == u.GetNamespace() && spec.Name == u.GetName() {
			return true
		}
	}
	return slices.ContainsFunc(e.Resources, func(name string) bool { return isNamed(object, name) })
}

// isOf reports whether an outcome is of the expected rule, or of one generated from it.
func (e expectation) isOf(outcome kyverno.Outcome) bool {
	return outcome.Rule == "" || slices.Contains([]string{e.Rule, "autogen-" + e.Rule, "autogen-cronjob-" + e.Rule}, outcome.Rule)
}

func (s *Suite) compare(c *Case, expected expectation, v verdict) {
	want, judged := kyverno.Status(expected.Result), false
	for _, outcome := range v.outcomes[path.Base(expected.Policy)] {
		if !expected.isOf(outcome) {
			continue
		}
		judged = true
		if outcome.Finding.Message != "" {
			c.Messages = append(c.Messages, outcome.Finding.Message)
		}
		if outcome.Status != want {
			c.Err = fmt.Errorf("want %s, got %s", want, outcome.Status)
		}
	}
	switch {
	case !judged && want != kyverno.Skip:
		c.Skipped, c.Err = true, fmt.Errorf("want %s, but the policy does not match the object", want)
	case judged && expected.PatchedResources != "":
		absent, err := s.comparePatched(expected.PatchedResources, v.patched)
		c.Skipped, c.Err = absent, errors.Join(c.Err, err)
	}
}

func (s *Suite) comparePatched(file string, patched map[string]any) (absent bool, err error) {
	objects, err := s.readObjects(file)
	if err != nil {
		return false, err
	}
	i := slices.IndexFunc(objects, func(object map[string]any) bool { return identity(object) == identity(patched) })
	if i < 0 {
		return true, fmt.Errorf("%s does not hold the object, so there is nothing to compare it with", file)
	}
	want, wantErr := yaml.Marshal(withoutEmpty(objects[i]))
	got, gotErr := yaml.Marshal(withoutEmpty(patched))
	if err := errors.Join(wantErr, gotErr); err != nil || string(want) == string(got) {
		return false, err
	}
	diff := udiff.Unified(file, "patched", string(want), string(got))
	return false, fmt.Errorf("the patched object differs:\n%s", strings.TrimSpace(diff))
}

func identity(object map[string]any) [4]string {
	u := unstructured.Unstructured{Object: object}
	return [4]string{u.GetAPIVersion(), u.GetKind(), u.GetNamespace(), u.GetName()}
}

// withoutEmpty drops nulls, empty maps and empty lists, which the comparison ignores. It gives nil if nothing is left.
func withoutEmpty(value any) any {
	switch typed := value.(type) {
	case map[string]any:
		kept := map[string]any{}
		for key, member := range typed {
			if member = withoutEmpty(member); member != nil {
				kept[key] = member
			}
		}
		if len(kept) == 0 {
			return nil
		}
		return kept
	case []any:
		var kept []any
		for _, item := range typed {
			if item = withoutEmpty(item); item != nil {
				kept = append(kept, item)
			}
		}
		if len(kept) == 0 {
			return nil
		}
		return kept
	}
	return value
}
