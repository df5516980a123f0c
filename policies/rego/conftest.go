package rego

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/valyala/fastjson"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/policies"
)

// conftestRule matches the names that conftest evaluates. The second group is what an exception calls the rule.
var conftestRule = regexp.MustCompile(`^(deny|violation|warn)(?:_([a-zA-Z0-9]+(?:_[a-zA-Z0-9]+)*))?$`)

// exceptionRule holds lists of the rules that do not apply to the object.
const exceptionRule = "exception"

// conftestPrograms gives the package's validator as conftest would run it. Unless the package is known to be
// a policy, it gives none if the rules with conftest's names only serve other rules.
func (pkg *regoPackage) conftestPrograms(isPolicy bool) []*Program {
	var names []string
	meant := map[string]bool{}
	for _, rule := range pkg.rules {
		name := ruleName(rule)
		if !conftestRule.MatchString(name) || len(rule.Head.Args) > 0 {
			continue
		}
		names = append(names, name)
		if name == denyRule || name == warnRule || !pkg.isHelper(rule) {
			meant[name] = true
		}
	}
	if len(names) == 0 || len(meant) == 0 && !isPolicy {
		return nil
	}

	slices.Sort(names)
	p := pkg.base.withRules(pkg.Package, append(slices.Compact(names), exceptionRule)...)
	p.conftest, p.input = true, objectAlone
	for i := range p.queries {
		p.queries[i].helper = !meant[p.queries[i].rule]
	}
	p.analyze()
	// A package that names a member of its input wants one object, and would pass any list.
	if p.engine.settings.InputShape == policies.CombinedInput && len(inputMembers([]*Program{p})) == 0 {
		p.combined, p.input = true, allObjects
	}
	return []*Program{p}
}

// judgeAsConftest keeps from a policy what conftest never sees: requests that write no object, and in check a workload's Pod.
func (p *Program) judgeAsConftest(policy *policies.Policy) {
	policy.Input = policies.ObjectInput
	if p.combined {
		policy.Input, policy.Rules = policies.CombinedInput, nil
	}
	policy.Rules = policy.Rules.WithDefaults()
	policy.Skip = func(_ policies.Phase, request *policies.Request) string {
		if request.Generated && request.Point == policies.AtCheck || p.combined && request.Combined == nil {
			return "inputShape"
		}
		return ""
	}
}

type (
	writtenKey  struct{}
	combinedKey struct{}
)

// allObjects is the input under conftest --combine.
func allObjects(_ context.Context, request *policies.Request) (*fastjson.Value, error) {
	return policies.Convert(request.Conversions, combinedKey{}, func() (*fastjson.Value, error) {
		items := make([]any, len(request.Combined))
		for i, item := range request.Combined {
			items[i] = map[string]any{"path": item.Path, "contents": item.Contents}
		}
		return policies.EncodeJSON(items)
	})
}

// objectAlone is the input of conftest's policies. For a DELETE that is the old object.
func objectAlone(_ context.Context, request *policies.Request) (*fastjson.Value, error) {
	if request.Written != nil {
		return policies.Convert(request.Conversions, writtenKey{}, func() (*fastjson.Value, error) {
			return policies.EncodeJSON(request.Written)
		})
	}
	review, err := request.JSON()
	if err != nil {
		return nil, err
	}
	name := "object"
	if request.Operation == match.Delete {
		name = "oldObject"
	}
	object := review.Get("request", name)
	if object == nil || object.Type() != fastjson.TypeObject {
		return nil, errors.New("the review has no " + name)
	}
	return object, nil
}

// decodeConftest leaves out the rules that the package's exception names.
func (p *Program) decodeConftest(values []ast.Value) (result outcome, err error) {
	var excepted []string
	if last := len(p.queries) - 1; p.queries[last].rule == exceptionRule {
		excepted = exceptedRules(values[last])
	}
	for i, q := range p.queries {
		name := conftestRule.FindStringSubmatch(q.rule)
		if name == nil || slices.Contains(excepted, name[2]) {
			continue
		}
		as := denyRule
		if name[1] == warnRule {
			as = warnRule
		}
		if err := result.add(as, reported(values[i], q.helper)); err != nil {
			return outcome{}, fmt.Errorf("%s: %w", q.rule, err)
		}
	}
	return result, nil
}

// reported keeps of a rule's value what conftest reports: the strings and objects of a list, unless their message is empty.
// conftest passes over a rule that is no list, as when contains was forgotten. Here only a helper is passed over.
func reported(value ast.Value, helper bool) ast.Value {
	terms, isList := members(value)
	switch {
	case !isList && helper:
		return nil
	case !isList:
		return value
	}
	return ast.NewArray(slices.DeleteFunc(slices.Clone(terms), func(term *ast.Term) bool {
		switch item := term.Value.(type) {
		case ast.String:
			return item == ""
		case ast.Object:
			return member(item, "msg") == ast.String("")
		}
		return true
	})...)
}

func exceptedRules(value ast.Value) []string {
	var names []string
	lists, _ := members(value)
	for _, list := range lists {
		items, _ := members(list.Value)
		for _, item := range items {
			if name, ok := item.Value.(ast.String); ok {
				names = append(names, string(name))
			}
		}
	}
	return names
}

// IsStrict reports whether a built-in's error fails one of a set's Rego policies. In Gatekeeper and conftest it does not.
func IsStrict(set *policies.Set) bool {
	return slices.ContainsFunc(set.Policies, func(policy *policies.Policy) bool {
		p, isRego := policy.Validator.(*Program)
		_, mutatesInRego := policy.Mutator.(*Program)
		return mutatesInRego || isRego && p.isStrict()
	})
}
