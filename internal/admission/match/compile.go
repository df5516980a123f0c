package match

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"postern.dev/postern/internal/kube/kinds"
)

// A Matcher is a list of rules, checked and ready for concurrent use. The zero value covers everything.
type Matcher struct{ rules []compiled }

type compiled struct {
	Rule
	name              *regexp.Regexp
	labelSelector     labels.Selector
	namespaceSelector labels.Selector
}

// Compile refuses rules that are malformed or that no request could pass.
func Compile(rules ...Rule) (Matcher, error) {
	var m Matcher
	for _, rule := range rules {
		c, err := compile(rule)
		if err != nil {
			return Matcher{}, err
		}
		m.rules = append(m.rules, c)
	}
	return m, nil
}

func compile(rule Rule) (c compiled, err error) {
	c.Rule = rule
	for _, operation := range rule.Operations {
		if !slices.Contains([]string{Create, Update, Delete, Connect, Any}, operation) {
			return c, fmt.Errorf("operations: %q is not CREATE, UPDATE, DELETE, CONNECT or *", operation)
		}
	}
	if !slices.Contains([]string{"", Any, Cluster, Namespaced}, rule.Scope) {
		return c, fmt.Errorf("scope: %q is not Cluster, Namespaced or *", rule.Scope)
	}
	if !rule.Gatekeeper {
		if err := cmp.Or(checkKinds(rule.Kinds), checkGroups(rule)); err != nil {
			return c, err
		}
	}
	if err := checkUsers(rule); err != nil {
		return c, err
	}
	if rule.NameRegex != "" {
		if c.name, err = regexp.Compile(rule.NameRegex); err != nil {
			return c, fmt.Errorf("nameRegex: %w", err)
		}
	}
	if c.labelSelector, err = selector(rule.LabelSelector); err != nil {
		return c, fmt.Errorf("labelSelector: %w", err)
	}
	if c.namespaceSelector, err = selector(rule.NamespaceSelector); err != nil {
		return c, fmt.Errorf("namespaceSelector: %w", err)
	}
	return c, nil
}

// checkKinds catches spellings that would silently match nothing.
func checkKinds(names []string) error {
	for _, kind := range names {
		if kind == "" || strings.ContainsAny(kind, "/. ") {
			return fmt.Errorf("kinds: %q is not a kind; a group goes under groups", kind)
		}
		if known, ok := kinds.Misspelt(kind); ok {
			return fmt.Errorf("kinds: %q is not a kind; did you mean %s?", kind, known.Kind)
		}
	}
	return nil
}

// checkGroups does the same for groups. It spares extensions, which older policies list beside the group that replaced it.
func checkGroups(rule Rule) error {
	for _, group := range rule.Groups {
		if strings.Contains(group, "/") {
			return fmt.Errorf("groups: %q is not a group; a version goes under versions", group)
		}
		if strings.Contains(group, ":") {
			return fmt.Errorf("groups: %q is not an API group; a user's group goes under userGroups", group)
		}
		for _, kind := range rule.Kinds {
			if known, ok := kinds.Misplaced(group, kind); ok && group != Any && group != "extensions" && !kinds.IsBuiltinGroup(group) {
				return fmt.Errorf("groups: %q is not a group; %s is in %q", group, kind, known.Group)
			}
		}
	}
	return nil
}

func selector(s *metav1.LabelSelector) (labels.Selector, error) {
	if s == nil {
		return nil, nil
	}
	return metav1.LabelSelectorAsSelector(s)
}
