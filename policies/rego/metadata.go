package rego

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/internal/decode"
)

// settings are the keys under custom in a package's METADATA.
type settings struct {
	Name      string           `json:"name"`
	Match     match.Rules      `json:"match"`
	Action    policies.Action  `json:"action"`
	OnError   policies.OnError `json:"onError"`
	Ratchet   bool             `json:"ratchet"`
	Inventory []string         `json:"inventory"`
	Category  string           `json:"category"`
	Severity  string           `json:"severity"`
	// InputShape is read earlier, by declaredShape, and only checked here.
	InputShape policies.InputShape `json:"inputShape"`
}

// enforcementKeys change what a policy does, so they must not be ignored where they have no effect.
var enforcementKeys = []string{"match", "action", "onError", "ratchet", "inventory", "inputShape"}

var settingKeys = append([]string{"name", "category", "severity"}, enforcementKeys...)

// packageBlocks lists the METADATA that applies to a package, the nearest last.
func packageBlocks(annotations *ast.AnnotationSet, pkg *ast.Package) []*ast.Annotations {
	blocks := slices.Clone(annotations.GetSubpackagesScope(pkg.Path))
	slices.SortStableFunc(blocks, func(a, b *ast.Annotations) int { return cmp.Compare(len(a.GetTargetPath()), len(b.GetTargetPath())) })
	if own := annotations.GetPackageScope(pkg); own != nil {
		blocks = append(blocks, own)
	}
	return blocks
}

func declaredShape(annotations *ast.AnnotationSet, pkg *ast.Package) (shape policies.InputShape) {
	for _, block := range packageBlocks(annotations, pkg) {
		if text, ok := block.Custom["inputShape"].(string); ok {
			shape = policies.InputShape(text)
		}
	}
	return shape
}

// ownKeys leaves out what other tools keep under custom, which is free for all. Only a near miss of a setting is refused.
func ownKeys(custom map[string]any) (map[string]any, error) {
	own := map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(custom)) {
		if slices.Contains(settingKeys, key) {
			own[key] = custom[key]
		} else if meant := nearMiss(key, settingKeys...); meant != "" {
			return nil, fmt.Errorf("unknown field %q; did you mean %q?", key, meant)
		}
	}
	return own, nil
}

// readMetadata applies the package's own block over those of the packages above it, key by key.
func readMetadata(p *policies.Policy, annotations *ast.AnnotationSet, pkg *ast.Package) error {
	if own := annotations.GetPackageScope(pkg); own != nil {
		p.Title, p.Description = own.Title, own.Description
	}

	custom := map[string]any{}
	for _, block := range packageBlocks(annotations, pkg) {
		// Each block is checked alone first, so that an error names the one at fault.
		if err := applySettings(new(policies.Policy), block.Custom); err != nil {
			return fmt.Errorf("%sMETADATA: %w", position(block.Location), err)
		}
		maps.Copy(custom, block.Custom)
	}
	return applySettings(p, custom)
}

func applySettings(p *policies.Policy, custom map[string]any) error {
	own, err := ownKeys(custom)
	if err != nil {
		return err
	}
	var s settings
	if err := decode.Strictly(own, &s); err != nil {
		return err
	}
	if !slices.Contains([]policies.InputShape{"", policies.ReviewInput, policies.ObjectInput}, s.InputShape) {
		return fmt.Errorf("inputShape: %q is not review or object", s.InputShape)
	}
	p.Name, p.Category, p.Severity, p.Ratchet = cmp.Or(s.Name, p.Name), s.Category, s.Severity, s.Ratchet
	p.Action, p.OnError = cmp.Or(s.Action, policies.Deny), cmp.Or(s.OnError, policies.Reject)
	if !slices.Contains([]policies.Action{policies.Deny, policies.Warn, policies.Audit}, p.Action) {
		return fmt.Errorf("action: %q is not deny, warn or audit", p.Action)
	}
	if !slices.Contains([]policies.OnError{policies.Reject, policies.AuditError, policies.IgnoreError}, p.OnError) {
		return fmt.Errorf("onError: %q is not reject, audit or ignore", p.OnError)
	}
	if !slices.ContainsFunc(s.Match, func(rule match.Rule) bool { return slices.Contains(rule.Operations, match.Update) }) {
		p.Skip = skipPodUpdates
	}
	for _, rule := range s.Match {
		p.Rules = append(p.Rules, rule.WithDefaults())
	}
	if _, err := match.Compile(p.Rules...); err != nil {
		return fmt.Errorf("match: %w", err)
	}
	for _, kind := range s.Inventory {
		need, err := policies.ParseNeed(kind)
		if err != nil {
			return err
		}
		p.Inventory = append(p.Inventory, need)
	}
	return nil
}

// skipPodUpdates keeps a mutator from a Pod's UPDATE, unless its match names that. Most of a Pod's spec is immutable.
func skipPodUpdates(phase policies.Phase, request *policies.Request) string {
	if phase == policies.Mutate && request.Operation == match.Update && request.Kind.Kind == "Pod" && request.Kind.Group == "" {
		return "operations"
	}
	return ""
}

// annotationKeys are those that OPA gives a meaning. It ignores any other, and so would hide a misplaced match.
var annotationKeys = []string{
	"scope", "title", "description", "related_resources", "authors", "organizations", "schemas", "entrypoint", "custom", "compile", "labels",
}

var topLevelKey = regexp.MustCompile(`^# ?([A-Za-z_]+):`)

// checkPackageBlocks refuses unknown keys in the METADATA above the package line.
func checkPackageBlocks(module *ast.Module, source string) error {
	inBlock := false
	lines := strings.Split(source, "\n")
	for i, line := range lines[:min(len(lines), module.Package.Location.Row)] {
		inBlock = strings.HasPrefix(line, "#") && (inBlock || strings.TrimSpace(line[1:]) == "METADATA")
		found := topLevelKey.FindStringSubmatch(line)
		switch {
		case !inBlock || found == nil || slices.Contains(annotationKeys, found[1]):
		case slices.Contains(enforcementKeys, found[1]):
			return fmt.Errorf("%s:%d: METADATA: %s belongs under custom", module.Package.Location.File, i+1, found[1])
		default:
			return fmt.Errorf("%s:%d: METADATA: unknown key %q", module.Package.Location.File, i+1, found[1])
		}
	}
	return nil
}

// checkRuleMetadata refuses settings on a rule, which are easy to put there by mistake.
func checkRuleMetadata(module *ast.Module) error {
	var errs []error
	for _, block := range module.Annotations {
		if key := enforcementKey(block); key != "" && (block.Scope == "rule" || block.Scope == "document") {
			at := position(block.Location)
			errs = append(errs, fmt.Errorf("%sMETADATA: %s applies to a whole package: move it above the package line", at, key))
		}
	}
	return errors.Join(errs...)
}

// checkLibraryMetadata catches a policy whose rule is misspelt, and so would never run.
func checkLibraryMetadata(block *ast.Annotations) error {
	if key := enforcementKey(block); key != "" {
		return fmt.Errorf("%sMETADATA sets %s, but the package defines no deny, warn or patch", position(block.Location), key)
	}
	return nil
}

func enforcementKey(block *ast.Annotations) string {
	for _, key := range enforcementKeys {
		if block != nil && block.Custom[key] != nil {
			return key
		}
	}
	return ""
}
