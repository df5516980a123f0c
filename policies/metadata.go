package policies

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	kjson "sigs.k8s.io/json"

	"postern.dev/postern/internal/admission/match"
)

// settings are the keys under custom in a package's METADATA.
type settings struct {
	Name      string      `json:"name"`
	Match     match.Rules `json:"match"`
	Action    Action      `json:"action"`
	OnError   OnError     `json:"onError"`
	Ratchet   bool        `json:"ratchet"`
	Inventory []string    `json:"inventory"`
	Category  string      `json:"category"`
	Severity  string      `json:"severity"`
}

// enforcementKeys change what a policy does, so they must not be ignored where they have no effect.
var enforcementKeys = []string{"match", "action", "onError", "ratchet", "inventory"}

// readMetadata applies the package's own block over those of the packages above it, key by key.
func (p *Policy) readMetadata(annotations *ast.AnnotationSet, pkg *ast.Package) error {
	blocks := slices.Clone(annotations.GetSubpackagesScope(pkg.Path))
	slices.SortStableFunc(blocks, func(a, b *ast.Annotations) int { return cmp.Compare(len(a.GetTargetPath()), len(b.GetTargetPath())) })
	if own := annotations.GetPackageScope(pkg); own != nil {
		p.Title, p.Description = own.Title, own.Description
		blocks = append(blocks, own)
	}

	custom := map[string]any{}
	for _, block := range blocks {
		// Each block is checked alone first, so that an error names the one at fault.
		if err := new(Policy).apply(block.Custom); err != nil {
			return fmt.Errorf("%sMETADATA: %w", position(block.Location), err)
		}
		maps.Copy(custom, block.Custom)
	}
	return p.apply(custom)
}

func (p *Policy) apply(custom map[string]any) error {
	var s settings
	if err := decodeStrictly(custom, &s); err != nil {
		return err
	}
	p.Name, p.Category, p.Severity, p.Ratchet = cmp.Or(s.Name, p.Name), s.Category, s.Severity, s.Ratchet
	p.Action, p.OnError = cmp.Or(s.Action, Deny), cmp.Or(s.OnError, Reject)
	if !slices.Contains([]Action{Deny, Warn, Audit}, p.Action) {
		return fmt.Errorf("action: %q is not deny, warn or audit", p.Action)
	}
	if !slices.Contains([]OnError{Reject, AuditError, IgnoreError}, p.OnError) {
		return fmt.Errorf("onError: %q is not reject, audit or ignore", p.OnError)
	}
	for _, rule := range s.Match {
		p.MutatesPodUpdates = p.MutatesPodUpdates || slices.Contains(rule.Operations, match.Update)
		p.Rules = append(p.Rules, rule.WithDefaults())
	}
	if _, err := match.Compile(p.Rules...); err != nil {
		return fmt.Errorf("match: %w", err)
	}
	for _, kind := range s.Inventory {
		need, err := parseNeed(kind)
		if err != nil {
			return err
		}
		p.Inventory = append(p.Inventory, need)
	}
	return nil
}

// annotationKeys are those that OPA gives a meaning. It ignores any other, and so would hide a misplaced match.
var annotationKeys = []string{
	"scope", "title", "description", "related_resources", "authors", "organizations", "schemas", "entrypoint", "custom", "compile", "labels",
}

var topLevelKey = regexp.MustCompile(`^# ?([A-Za-z_]+):`)

// checkPackageBlocks refuses unknown keys in the METADATA above the package line.
func checkPackageBlocks(module *ast.Module, source []byte) error {
	inBlock := false
	lines := strings.Split(string(source), "\n")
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
			errs = append(errs, fmt.Errorf("%sMETADATA: %s applies to a whole package: move it above the package line", position(block.Location), key))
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

// decodeStrictly fills a struct from unstructured JSON, and refuses keys that it does not have.
func decodeStrictly(value, into any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	unknown, err := kjson.UnmarshalStrict(data, into)
	if err = cmp.Or(err, errors.Join(unknown...)); err == nil {
		return nil
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s: expected %s, not %s", cmp.Or(mismatch.Field, "value"), describeType(mismatch), mismatch.Value)
	}
	return errors.New(strings.TrimPrefix(err.Error(), "json: "))
}

func describeType(mismatch *json.UnmarshalTypeError) string {
	switch kind := mismatch.Type.Kind().String(); kind {
	case "slice":
		return "a list"
	case "map", "struct":
		return "a map"
	default:
		return "a " + kind
	}
}

// decodeLoosely is for formats that others define, and may extend. Numbers keep their digits.
func decodeLoosely(value, into any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}
