package kyverno

import (
	"regexp"
	"slices"
	"strings"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/kube/kinds"
)

// A kindPattern is an entry of a filter's kinds, such as Pod, apps/v1/Deployment or Pod/exec.
type kindPattern struct{ group, version, kind, subresource string }

var versionPattern = regexp.MustCompile(`^(\*|v\d+((alpha|beta)\d+)?)$`)

// parseKind reads [[group/]version/]kind[/subresource]. A dot may stand before the subresource too.
func parseKind(text string) (pattern kindPattern, ok bool) {
	cut := strings.LastIndex(text, "/") + 1
	parts := strings.Split(text[:cut]+strings.ReplaceAll(text[cut:], ".", "/"), "/")
	startsWithVersion := versionPattern.MatchString(parts[0])
	switch {
	case slices.Contains(parts[1:], ""), text == "":
		return pattern, false
	case len(parts) == 1:
		return kindPattern{"*", "*", parts[0], ""}, true
	case len(parts) == 2 && (!startsWithVersion || parts[0] == "*" && parts[1] == strings.ToLower(parts[1])):
		return kindPattern{"*", "*", parts[0], parts[1]}, true
	case len(parts) == 2:
		return kindPattern{"*", parts[0], parts[1], ""}, true
	case len(parts) == 3 && startsWithVersion:
		return kindPattern{"*", parts[0], parts[1], parts[2]}, true
	case len(parts) == 3:
		return kindPattern{parts[0], parts[1], parts[2], ""}, true
	case len(parts) == 4:
		return kindPattern{parts[0], parts[1], parts[2], parts[3]}, true
	}
	return pattern, false
}

func (p kindPattern) covers(request *match.Attributes) bool {
	group, version := request.Kind.Group, request.Kind.Version
	isKind := wildcard(p.kind, request.Kind.Kind)
	if request.Subresource != "" {
		// The pattern names the parent, of which the request has only the plural.
		group, version = request.Resource.Group, request.Resource.Version
		isKind = isKind || kinds.Plural(p.kind) == request.Resource.Resource
	}
	addsContainers := request.Resource.Resource == "pods" && request.Subresource == "ephemeralcontainers"
	return isKind && wildcard(p.group, group) && wildcard(p.version, version) &&
		(addsContainers || wildcard(p.subresource, request.Subresource))
}

// route is a rule that covers at least what the pattern does, for routing and for the webhook's rules.
func (p kindPattern) route(operations []string) match.Rule {
	rule := match.Rule{Groups: exactly(p.group), Versions: exactly(p.version), Kinds: exactly(p.kind), Operations: operations}
	switch {
	case hasWildcard(p.subresource):
		rule.Subresources = []string{match.Any}
	case p.kind == "Pod" && p.subresource == "":
		rule.Subresources = []string{"", "ephemeralcontainers"}
	default:
		rule.Subresources = []string{p.subresource}
	}
	if len(operations) == 0 {
		rule.Operations = []string{match.Any}
	}
	return rule
}

// exactly gives a rule's field for a pattern. With a wildcard it is empty, which passes everything.
func exactly(pattern string) []string {
	if hasWildcard(pattern) {
		return nil
	}
	return []string{pattern}
}

func hasWildcard(pattern string) bool { return strings.ContainsAny(pattern, "*?") }

// wildcard reports whether value fits pattern, in which * stands for any run of characters and ? for any one.
func wildcard(pattern, value string) bool {
	if !strings.Contains(pattern, "?") {
		return match.Glob(pattern, value)
	}
	expression := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(pattern))
	fits, err := regexp.MatchString("(?s)^"+expression+"$", value)
	return fits && err == nil
}

func anyWildcard(patterns []string, value string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return wildcard(pattern, value) })
}
