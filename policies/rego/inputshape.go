package rego

import (
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"postern.dev/postern/policies"
)

// objectMembers are found at the top of Kubernetes objects, and not of a review. Both have kind and apiVersion.
var objectMembers = []string{
	"metadata", "spec", "status", "data", "stringData", "binaryData", "rules", "subjects", "roleRef", "webhooks", "subsets",
	"automountServiceAccountToken", "imagePullSecrets", "provisioner",
}

// programs compiles the package for the input that it was written for. Declared is what its METADATA says, if anything.
func (pkg *regoPackage) programs(declared policies.InputShape) []*Program {
	if declared == policies.ObjectInput {
		return pkg.conftestPrograms(true)
	}
	forReview := pkg.reviewPrograms()
	chosen := pkg.base.engine.settings.InputShape
	if declared == policies.ReviewInput || chosen == policies.ReviewInput || slices.Contains(inputMembers(forReview), "request") {
		return forReview
	}
	forObject := pkg.conftestPrograms(false)
	if len(forObject) == 0 {
		return forReview
	}
	if chosen == policies.ObjectInput || chosen == policies.CombinedInput || readsObject(forObject[0], len(forReview) > 0) {
		return forObject
	}
	return forReview
}

// readsObject tells from what a program reads whether its input is an object. Where nothing tells,
// a package that can run on a review does so.
func readsObject(p *Program, runsOnReview bool) bool {
	members := inputMembers([]*Program{p})
	readsAny := func(names ...string) bool {
		return slices.ContainsFunc(members, func(member string) bool { return slices.Contains(names, member) })
	}
	switch {
	case readsAny(objectMembers...), p.isCombined():
		return true
	case readsAny("request"):
		return false
	case readsAny("kind", "apiVersion"):
		return !p.mentionsReview()
	case runsOnReview:
		return false
	}
	// A library that serves both Gatekeeper and conftest may be too much for the analysis, which then sees only input.review.
	handsOnInput := p.reads.IsWhole() && slices.ContainsFunc(p.reach.Input, func(ref ast.Ref) bool { return len(ref) == 1 })
	return len(members) == 0 || handsOnInput && !readsAny("parameters")
}

// isCombined reports whether the program reads input[_].contents, which is where conftest --combine puts each object.
func (p *Program) isCombined() bool {
	each := p.reads.Each()
	return each != nil && slices.ContainsFunc(each.Paths(), func(path []string) bool { return path[0] == "contents" })
}

// inputMembers lists the members of the input that the programs name.
func inputMembers(programs []*Program) []string {
	var members []string
	for _, p := range programs {
		for _, path := range p.inputPaths() {
			members = append(members, path[0])
		}
	}
	return members
}

// inputPaths lists the paths into the input that the program names. The analysis sees through variables and functions,
// and the references as they are written still count where it gave up.
func (p *Program) inputPaths() [][]string {
	paths := p.reads.Paths()
	if p.isTemplate() {
		for i, path := range paths {
			paths[i] = append([]string{"review"}, path...)
		}
	}
	for _, ref := range p.reach.Input {
		var path []string
		for i := 1; constantAt(ref, i) != ""; i++ {
			path = append(path, constantAt(ref, i))
		}
		if path != nil {
			paths = append(paths, path)
		}
	}
	return paths
}

func (p *Program) mentionsReview() bool {
	return p.locate(func(text string) bool {
		return text == "AdmissionReview" || strings.HasPrefix(text, "admission.k8s.io")
	}) != nil
}

// locate finds the first string in the program's rules that passes a test, or returns nil.
func (p *Program) locate(test func(string) bool) (at *ast.Location) {
	for _, rule := range p.reach.Rules {
		ast.WalkTerms(rule, func(term *ast.Term) bool {
			if text, ok := term.Value.(ast.String); ok && at == nil && test(string(text)) {
				at = lineOrElse(term.Location, rule.Location)
			}
			return at != nil
		})
	}
	return at
}

// lineOrElse is for the terms that OPA has made or shares, which have no place in a file.
func lineOrElse(at, otherwise *ast.Location) *ast.Location {
	if at == nil || at.File == "" {
		return otherwise
	}
	return at
}
