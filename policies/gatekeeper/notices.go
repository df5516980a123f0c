package gatekeeper

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/document/lazy"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/rego"
)

// knownTemplate has the fields of a ConstraintTemplate's spec.
type knownTemplate struct {
	CRD struct {
		Spec struct {
			Names      json.RawMessage `json:"names"`
			Validation struct {
				OpenAPIV3Schema json.RawMessage `json:"openAPIV3Schema"`
				LegacySchema    json.RawMessage `json:"legacySchema"`
			} `json:"validation"`
		} `json:"spec"`
	} `json:"crd"`
	Targets []struct {
		Target     json.RawMessage `json:"target"`
		Operations json.RawMessage `json:"operations"`
		Rego       json.RawMessage `json:"rego"`
		Libs       json.RawMessage `json:"libs"`
		Code       []struct {
			Engine json.RawMessage `json:"engine"`
			Source json.RawMessage `json:"source"`
		} `json:"code"`
	} `json:"targets"`
}

type knownKind struct {
	Group   string `json:"group"`
	Version string `json:"version"`
	Kind    string `json:"kind"`
}

// knownConfig has the fields of a Config's spec. Validation holds traces, and Readiness statistics: neither changes a verdict.
type knownConfig struct {
	Match []struct {
		ExcludedNamespaces json.RawMessage `json:"excludedNamespaces"`
		Processes          json.RawMessage `json:"processes"`
	} `json:"match"`
	Sync struct {
		SyncOnly []knownKind `json:"syncOnly"`
	} `json:"sync"`
	Validation json.RawMessage `json:"validation"`
	Readiness  json.RawMessage `json:"readiness"`
}

type knownSyncSet struct {
	GVKs []knownKind `json:"gvks"`
}

// notices names what would otherwise load and do nothing.
func notices(docs []document.Document, constraints []*policies.Policy, settings policies.Settings) policies.Notices {
	byDocument, _ := inParallel(docs, func(doc document.Document) (policies.Notices, error) {
		return documentNotices(doc, docs, settings), nil
	})
	found := slices.Concat(byDocument...)
	for _, policy := range constraints {
		if program, ok := policy.Validator.(*rego.Program); ok {
			found = append(found, program.UnknownPaths()...)
		}
		if policy.Actions != nil && len(policy.Actions) == 0 {
			message := fmt.Sprintf("%s %s: Postern generates no ValidatingAdmissionPolicy; add the enforcement point %s",
				policy.Constraint, policy.Name, policies.AtAdmission)
			found = append(found, policies.Notice{File: policy.File, Line: policy.Line, Message: message, Unenforced: true})
		}
	}
	return found
}

func documentNotices(doc document.Document, docs []document.Document, settings policies.Settings) policies.Notices {
	switch doc.Object().GroupVersionKind().GroupKind().String() {
	case "ConstraintTemplate." + templatesGroup:
		found := policies.UnknownFields[knownTemplate](doc)
		if !slices.Contains(settings.ConstraintOperations, match.Delete) {
			found = append(found, missedDeletes(doc, docs)...)
		}
		return found
	case "Config.config.gatekeeper.sh":
		return append(policies.UnknownFields[knownConfig](doc), unknownProcesses(doc)...)
	case "SyncSet.syncset.gatekeeper.sh":
		return policies.UnknownFields[knownSyncSet](doc)
	}
	return nil
}

func unknownProcesses(config document.Document) policies.Notices {
	var found policies.Notices
	for i, entry := range object.Maps(object.Map(config.Object().Object, "spec"), "match") {
		for _, process := range object.List(entry, "processes") {
			if !slices.Contains([]string{"webhook", "mutation-webhook", "audit", "sync", match.Any}, fmt.Sprint(process)) {
				message := fmt.Sprintf("Config %s: the process %v is not webhook, mutation-webhook, audit, sync or *",
					config.Object().GetName(), process)
				found = append(found, policies.Unenforced(config, message, "spec", "match", strconv.Itoa(i), "processes"))
			}
		}
	}
	return found
}

// These read Rego and CEL alike, as text. That is enough for a warning, which listing the operations silences.
var (
	readsOperation = lazy.Regexp(`\.operation\b|["']operation["']`)
	namesDelete    = lazy.Regexp(`["']DELETE["']`)
	// comments and skipsDelete are the mentions of DELETE that do not ask for one.
	comments    = lazy.Regexp(`(?m)(^|\s)(#|//).*$`)
	skipsDelete = lazy.Regexp(`!=\s*["']DELETE["']|["']DELETE["']\s*!=|\bnot\s+[\w.]+\s*==?\s*"DELETE"`)
)

// missedDeletes warns if a template lists no operations, and its code or a constraint's parameters ask for DELETE.
func missedDeletes(template document.Document, docs []document.Document) policies.Notices {
	spec := object.Map(template.Object().Object, "spec")
	var sources []string
	for _, target := range object.Maps(spec, "targets") {
		if len(object.List(target, "operations")) > 0 {
			return nil
		}
		sources = append(sources, texts(target)...)
	}

	kind := object.String(spec, "crd", "spec", "names", "kind")
	asksForDelete := func(doc document.Document) bool {
		return doc.Object().GetKind() == kind && slices.Contains(texts(object.Value(doc.Object().Object, "spec", "parameters")), match.Delete)
	}
	asked := slices.ContainsFunc(docs, asksForDelete)
	if !asked && !slices.ContainsFunc(sources, func(text string) bool { return strings.Contains(text, match.Delete) }) {
		return nil // Few templates get past this, and the searches below are slow.
	}

	for i, text := range sources {
		sources[i] = skipsDelete().ReplaceAllString(comments().ReplaceAllString(text, ""), "")
	}
	code := strings.Join(sources, "\n")
	if !readsOperation().MatchString(code) || !asked && !namesDelete().MatchString(code) {
		return nil
	}
	message := fmt.Sprintf("ConstraintTemplate %s tests for DELETE, and its constraints get none: "+
		"add operations: [CREATE, UPDATE, DELETE] to its target, or set --constraint-operations", template.Object().GetName())
	return policies.Notices{policies.Warning(template, message, "spec", "targets", "0")}
}

// texts lists the strings within a value, in no order.
func texts(value any) []string {
	var all []string
	switch value := value.(type) {
	case string:
		all = append(all, value)
	case []any:
		for _, item := range value {
			all = append(all, texts(item)...)
		}
	case map[string]any:
		for _, item := range value {
			all = append(all, texts(item)...)
		}
	}
	return all
}
