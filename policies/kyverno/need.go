package kyverno

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/cel"
)

// declareReads finds the kinds that expressions read through resource. They must be known
// before any request arrives, since the watches and the rights are derived from them.
func (l *loader) declareReads(expressions []*cel.Expression, program *Program) error {
	for _, expression := range expressions {
		if !strings.Contains(expression.Text, resourceVariable) {
			continue
		}
		names, err := resourcesNamed(expression.AST.NativeRep())
		if err != nil {
			return err
		}
		for _, name := range names {
			kind, err := l.findKind(name)
			if err != nil {
				return err
			}
			need := policies.Need{{Group: kind.Group, Version: kind.Version, Kind: kind.Kind}}
			program.kinds[name] = kind
			program.policy.Inventory = policies.MergeNeeds(program.policy.Inventory, []policies.Need{need})
		}
	}
	return nil
}

func resourcesNamed(tree *ast.AST) ([]resourceName, error) {
	var names []resourceName
	for _, expression := range ast.MatchDescendants(ast.NavigateAST(tree), ast.KindMatcher(ast.CallKind)) {
		call := expression.AsCall()
		reads := call.IsMemberFunction() && slices.Contains([]string{"Get", "List", "ToGVR"}, call.FunctionName())
		if !reads || !namesByText(tree.GetOverloadIDs(expression.ID()), call.FunctionName()) {
			continue
		}
		apiVersion, _ := call.Args()[0].AsLiteral().(types.String)
		name, _ := call.Args()[1].AsLiteral().(types.String)
		if apiVersion == "" || name == "" {
			return nil, errors.New("resource." + call.FunctionName() + " must name its apiVersion and resource in quotes, " +
				"so that Postern knows what to watch")
		}
		names = append(names, resourceName{string(apiVersion), string(name)})
	}
	return names, nil
}

// namesByText is false for a call that is handed the result of ToGVR, which has named the kind already.
func namesByText(overloads []string, function string) bool {
	byResult := fmt.Sprint(overloadPrefix, function, "[", resourceType, " ", resourceNameType)
	return slices.ContainsFunc(overloads, func(id string) bool { return !strings.HasPrefix(id, byResult) })
}

// findKind looks among the built-in kinds and the source's CustomResourceDefinitions. Failing that, the kind is
// the plural's singular in lower case, by which the inventory finds it in the cluster.
func (l *loader) findKind(name resourceName) (kinds.Kind, error) {
	version, err := schema.ParseGroupVersion(name.apiVersion)
	if err != nil {
		return kinds.Kind{}, err
	}
	inVersion := func(kind kinds.Kind) kinds.Kind {
		kind.Version = version.Version
		return kind
	}
	isNamed := func(kind kinds.Kind) bool {
		return kind.Group == version.Group && (kind.Plural == name.name || kind.Kind == name.name)
	}
	for _, kind := range kinds.All() {
		if isNamed(kind) {
			return inVersion(kind), nil
		}
	}
	for _, doc := range l.others {
		if doc.Object().GetKind() != kinds.CRD.Kind {
			continue
		}
		if kind, _ := kinds.FromCRD(doc.Object().Object); isNamed(kind) {
			l.set.Used = append(l.set.Used, doc)
			return inVersion(kind), nil
		}
	}
	return guessKind(version, name.name)
}

func guessKind(version schema.GroupVersion, name string) (kinds.Kind, error) {
	if name != strings.ToLower(name) {
		return kinds.Kind{Group: version.Group, Version: version.Version, Kind: name, Plural: kinds.Plural(name)}, nil
	}
	for _, singular := range []string{strings.TrimSuffix(name, "ies") + "y", strings.TrimSuffix(name, "s"), strings.TrimSuffix(name, "es")} {
		if kinds.Plural(singular) == name {
			return kinds.Kind{Group: version.Group, Version: version.Version, Kind: singular, Plural: name}, nil
		}
	}
	return kinds.Kind{}, fmt.Errorf("the kind of %s in %s is not known: put its CustomResourceDefinition beside the policy", name, version)
}
