package rego

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/util"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/policies"
)

// The labels by which kube-mgmt finds the ConfigMaps to load into OPA, and the namespace in which OPA's guide puts them.
const (
	policyLabel       = "openpolicyagent.org/policy"
	dataLabel         = "openpolicyagent.org/data"
	kubeMgmtNamespace = "opa"
)

// withConfigMaps adds the Rego and the data of kube-mgmt's ConfigMaps to a copy of the content, and lists those ConfigMaps.
func withConfigMaps(content policies.Content) (_ policies.Content, used []document.Document, err error) {
	content.Modules = slices.Clone(content.Modules)
	var errs []error
	var withData []document.Document
	for _, doc := range content.Others {
		configMap := doc.Object()
		if configMap.GetAPIVersion() != "v1" || configMap.GetKind() != "ConfigMap" {
			continue
		}
		switch labels := configMap.GetLabels(); {
		case labels[policyLabel] == "rego":
			content.Modules, err = appendModules(content.Modules, doc)
			errs = append(errs, err)
			used = append(used, doc)
		case labels[dataLabel] == "opa":
			withData = append(withData, doc)
		}
	}
	if len(withData) > 0 {
		data := map[string]any{}
		maps.Copy(data, object.Copy(content.Data))
		content.Data = data
	}
	for _, doc := range withData {
		errs = append(errs, addData(content.Data, doc))
	}
	return content, append(used, withData...), errors.Join(errs...)
}

// appendModules takes each key for a module. It leaves out one that is there already, as the file that the ConfigMap was made from.
func appendModules(modules []policies.Module, doc document.Document) ([]policies.Module, error) {
	configMap := doc.Object()
	entries := object.Map(configMap.Object, "data")
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		text, isText := entries[key].(string)
		if !isText {
			return modules, doc.Errorf("ConfigMap %s: data.%s is not a string", configMap.GetName(), key)
		}
		if slices.ContainsFunc(modules, func(m policies.Module) bool { return strings.TrimSpace(m.Text) == strings.TrimSpace(text) }) {
			continue
		}
		modules = append(modules, policies.Module{
			File: doc.File,
			Path: configMap.GetNamespace() + "/" + configMap.GetName() + "/" + key,
			// Padding makes Rego's rows the file's lines, for the usual block scalar.
			Text: strings.Repeat("\n", doc.LineOf("data", key)) + text,
		})
	}
	return modules, nil
}

// addData puts each key's JSON at data.<namespace>.<name>.<key>.
func addData(data map[string]any, doc document.Document) error {
	configMap := doc.Object()
	namespace, name := cmp.Or(configMap.GetNamespace(), kubeMgmtNamespace), configMap.GetName()
	parent := object.EnsureMap(object.EnsureMap(data, namespace), name)
	entries := object.Map(configMap.Object, "data")
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if _, taken := parent[key]; taken || parent == nil {
			return doc.Errorf("ConfigMap %s: data.%s.%s.%s is already set", name, namespace, name, key)
		}
		text, _ := entries[key].(string)
		var value any
		if err := util.UnmarshalJSON([]byte(text), &value); err != nil {
			return doc.Errorf("ConfigMap %s: data.%s is not JSON: %v", name, key, err)
		}
		parent[key] = value
	}
	return nil
}
