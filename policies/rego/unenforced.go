package rego

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"postern.dev/postern/policies"
	"postern.dev/postern/policies/rego/internal/reads"
)

// otherVerdict matches what other tools and habits call a verdict.
var otherVerdict = regexp.MustCompile(`(?i)^(allow|denie[ds]|denials?|violations|warnings?|patches|mutate|(deny|warn|violation)(_.*)?)$`)

// unenforced names the rules that look like a verdict, and that nothing evaluates. The programs are the package's.
func (pkg *regoPackage) unenforced(programs []*Program, hasTemplate func(string) bool) policies.Notices {
	if len(programs) == 0 && pkg.isLibrary() {
		return nil
	}
	seen := map[string]bool{}
	for _, p := range programs {
		for _, q := range p.queries {
			seen[q.rule] = true
		}
	}

	var notices policies.Notices
	for _, rule := range pkg.rules {
		name := ruleName(rule)
		if seen[name] || !pkg.isVerdict(name) || pkg.isHelper(rule) {
			continue
		}
		seen[name] = true
		if why := pkg.whyUnenforced(name, hasTemplate); why != "" {
			notices = append(notices, unenforcedAt(rule.Location, fmt.Sprintf("rule %s of package %s: %s", name, pkg.name(), why)))
		}
	}
	return notices
}

// isLibrary reports whether the package lies under lib, or another package uses it.
func (pkg *regoPackage) isLibrary() bool {
	if constantAt(pkg.Path, 1) == "lib" {
		return true
	}
	for _, rule := range pkg.rules {
		for dependent := range pkg.base.compiler.Graph.Dependents(rule) {
			if user, ok := dependent.(*ast.Rule); ok && !user.Module.Package.Path.Equal(pkg.Path) {
				return true
			}
		}
	}
	return false
}

func (pkg *regoPackage) isVerdict(name string) bool {
	isDefaultDecision := name == "main" && pkg.name() == "system"
	misspelt := nearMiss(name, denyRule, warnRule, patchRule, violationRule) != ""
	return name == patchRule || isDefaultDecision || misspelt || otherVerdict.MatchString(name)
}

// whyUnenforced returns "" if the rule's verdict is enforced in some other way.
func (pkg *regoPackage) whyUnenforced(name string, hasTemplate func(string) bool) string {
	p := pkg.base.withRules(pkg.Package, name)
	if p == nil {
		return ""
	}
	p.analyze()
	members := inputMembers([]*Program{p})
	switch {
	case name == patchRule:
		return "a patch is applied only in a package whose input is the review"
	case name == violationRule && (slices.Contains(members, "review") || slices.Contains(members, "parameters")):
		if hasTemplate != nil && hasTemplate(pkg.name()) {
			return ""
		}
		return "it is written for Gatekeeper, and needs a ConstraintTemplate and a constraint"
	case conftestRule.MatchString(name):
		return "on a review only deny, warn and patch are evaluated; rename it, or set inputShape to object if its input is the object"
	case sumsUp(p.reach):
		return ""
	}
	return "Postern evaluates deny, warn and patch, and for conftest's policies violation, deny_* and warn_*"
}

// sumsUp reports whether a rule builds on one that is enforced, as in `allow if count(deny) == 0`.
func sumsUp(reach reads.Reach) bool {
	return slices.ContainsFunc(reach.Rules, func(rule *ast.Rule) bool {
		return conftestRule.MatchString(ruleName(rule)) || ruleName(rule) == patchRule
	})
}

func warningAt(at *ast.Location, message string) policies.Notice {
	return policies.Notice{File: at.File, Line: at.Row, Message: message}
}

func unenforcedAt(at *ast.Location, message string) policies.Notice {
	return policies.Notice{File: at.File, Line: at.Row, Message: message, Unenforced: true}
}
