// Package importer copies what a cluster's Gatekeeper enforces into a folder that Postern can serve.
// Start at [Read].
package importer

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	kubeobject "postern.dev/postern/internal/kube/object"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/imported"
	"postern.dev/postern/policies/load"
)

const (
	groupSuffix      = ".gatekeeper.sh"
	templatesGroup   = "templates" + groupSuffix
	constraintsGroup = "constraints" + groupSuffix
	configGroup      = "config" + groupSuffix
	syncSetGroup     = "syncset" + groupSuffix
	mutationsGroup   = "mutations" + groupSuffix
	expansionGroup   = "expansion" + groupSuffix
	providersGroup   = "externaldata" + groupSuffix
	statusGroup      = "status" + groupSuffix
)

type object = *unstructured.Unstructured

// An Import is what could be taken from a cluster, and what could not.
type Import struct {
	Templates          int `json:"templates"`
	Constraints        int `json:"constraints"`
	Mutators           int `json:"mutators"`
	ExpansionTemplates int `json:"expansionTemplates"`
	Providers          int `json:"providers"`
	// ExemptNamespaces are those that Gatekeeper's validating webhook never sees.
	ExemptNamespaces []string `json:"exemptNamespaces"`
	// Uncovered is what Gatekeeper's webhook sees, and Postern's by default do not.
	Uncovered []imported.Remark `json:"uncovered"`
	// Skipped is what Postern will not enforce.
	Skipped []imported.Remark `json:"skipped"`
	// Notes are about what was taken but may act a little differently.
	Notes []imported.Remark `json:"notes"`

	files    imported.Folder
	settings []object // the Config and the SyncSets
}

// Write makes the folder if need be: in it are one folder for each template, and a file for each other sort of object.
func (im *Import) Write(folder string) error { return im.files.Write(folder) }

// Read takes each object that Postern can load. It changes nothing in the cluster, and fails rather than give a part.
func Read(ctx context.Context, kube *kubeclient.Client) (*Import, error) {
	byGroup, err := listAll(ctx, kube)
	if err != nil {
		return nil, err
	}
	if len(byGroup[templatesGroup])+len(byGroup[mutationsGroup]) == 0 {
		return nil, fault.NotFound.Errorf("the cluster at %s has no ConstraintTemplates and no mutators", kube.Server())
	}
	im := &Import{ExemptNamespaces: []string{}, Skipped: []imported.Remark{}, Notes: []imported.Remark{}, files: imported.Folder{}}
	for group, objects := range byGroup {
		if !slices.Contains([]string{templatesGroup, constraintsGroup, mutationsGroup, expansionGroup, providersGroup}, group) {
			im.takeSettings(group, objects)
		}
	}
	slices.SortFunc(im.settings, byKindAndName)
	if len(im.settings) > 0 {
		im.files["config.yaml"] = im.settings
	}
	im.takePolicies(byGroup[templatesGroup], byGroup[constraintsGroup])
	im.takeProviders(byGroup[providersGroup])
	im.Mutators = im.takeTogether("mutators.yaml", byGroup[mutationsGroup])
	im.ExpansionTemplates = im.takeTogether("expansion-templates.yaml", byGroup[expansionGroup])
	if err := im.takeExemptions(ctx, kube); err != nil {
		return nil, err
	}
	im.Uncovered = im.uncovered()
	slices.SortStableFunc(im.Skipped, func(a, b imported.Remark) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return im, nil
}

// listAll reads every group under gatekeeper.sh, so that a kind unknown to Postern is reported too.
func listAll(ctx context.Context, kube *kubeclient.Client) (map[string][]object, error) {
	discovery, err := kube.Discover(ctx)
	if err != nil {
		return nil, err
	}
	for _, down := range discovery.Unavailable {
		if strings.HasSuffix(down.Group, groupSuffix) {
			return nil, fault.Unavailable.Errorf("the cluster is not serving %s just now", down)
		}
	}
	byGroup := map[string][]object{}
	for _, served := range discovery.Resources {
		if !served.Preferred || !strings.HasSuffix(served.Group, groupSuffix) || served.Group == statusGroup {
			continue
		}
		objects, err := kubeclient.For[object](kube, served.Resource).Collect(ctx, kubeclient.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("list %s.%s: %w", served.Plural, served.Group, err)
		}
		for _, stored := range objects {
			byGroup[served.Group] = append(byGroup[served.Group], imported.AsWritten(stored))
		}
	}
	return byGroup, nil
}

func (im *Import) takeSettings(group string, objects []object) {
	for _, setting := range objects {
		switch reason := refusal(setting); {
		case group == configGroup && setting.GetName() != "config":
			im.Skipped = append(im.Skipped, imported.About(setting, `Gatekeeper reads only the Config named "config"`))
		case reason == "" && (group == configGroup || group == syncSetGroup):
			im.settings = append(im.settings, setting)
		default:
			im.Skipped = append(im.Skipped, imported.About(setting, cmp.Or(reason, "Postern has no use for "+group)))
		}
	}
}

func (im *Import) takePolicies(templates, constraints []object) {
	taken := map[string]object{}
	for _, template := range templates {
		if im.skipIf(template, refusal(template)) {
			continue
		}
		kind, _, _ := unstructured.NestedString(template.Object, "spec", "crd", "spec", "names", "kind")
		taken[kind], im.files[template.GetName()+"/template.yaml"] = template, []object{template}
		im.Templates++
		if hasBothEngines(template) {
			im.Notes = append(im.Notes, imported.About(template, "Gatekeeper runs its CEL, and Postern its Rego unless you set --prefer-cel"))
		}
	}
	for _, constraint := range constraints {
		template, reason := taken[constraint.GetKind()], "its template is missing or was not taken"
		if template != nil {
			reason = refusal(slices.Concat(im.settings, []object{template, constraint})...)
		}
		if im.skipIf(constraint, reason) {
			continue
		}
		im.files.Add(template.GetName()+"/constraints.yaml", constraint)
		im.Constraints++
	}
}

func hasBothEngines(template object) bool {
	engines := map[string]bool{}
	for _, target := range kubeobject.Maps(template.Object, "spec", "targets") {
		engines["Rego"] = kubeobject.String(target, "rego") != ""
		for _, code := range kubeobject.Maps(target, "code") {
			engines[kubeobject.String(code, "engine")] = true
		}
	}
	return engines["Rego"] && engines["K8sNativeValidation"]
}

const providersFile = "providers.yaml"

func (im *Import) takeProviders(providers []object) {
	im.Providers = im.takeTogether(providersFile, providers)
	for _, provider := range im.files[providersFile] {
		note := "Postern must be able to reach its URL; if it checks its clients, set --provider-cert and --provider-key"
		im.Notes = append(im.Notes, imported.About(provider, note))
	}
}

// takeTogether puts objects into one file, and counts them. It leaves out those that Postern refuses,
// and those that Gatekeeper does not run either because they conflict with each other.
func (im *Import) takeTogether(file string, objects []object) int {
	slices.SortFunc(objects, byKindAndName)
	objects = slices.DeleteFunc(objects, func(o object) bool { return im.skipIf(o, refusal(o)) })
	reasons := conflicts(objects)
	for i, o := range objects {
		if !im.skipIf(o, reasons[i]) {
			im.files.Add(file, o)
		}
	}
	return len(im.files[file])
}

// skipIf records the reason for skipping an object, if there is one.
func (im *Import) skipIf(o object, reason string) bool {
	if reason != "" {
		im.Skipped = append(im.Skipped, imported.About(o, reason))
	}
	return reason != ""
}

// The positions and names in a load error, which mean nothing for an object that has no file.
var errorPlace = regexp.MustCompile(`(?m)^(cluster(:\d+)+: )+(\w+ [\w.-]+(: | is ))?| \(in ConstraintTemplate .*\)$`)

func withoutPlace(message string) string { return errorPlace.ReplaceAllString(message, "") }

// refusal says why Postern would not load some objects together, or "".
func refusal(objects ...object) string {
	set, err := compile(objects)
	if err != nil {
		return withoutPlace(err.Error())
	}
	var reasons []string
	for _, notice := range set.Notices.Unenforced() {
		reasons = append(reasons, notice.Message)
	}
	return strings.Join(reasons, "; ")
}

// conflicts says, by index, why some of the objects would not be enforced beside the others. Each must load by itself.
func conflicts(objects []object) map[int]string {
	reasons := map[int]string{}
	if set, err := compile(objects); err == nil {
		for _, notice := range set.Notices.Unenforced() {
			_, reasons[notice.Line-1], _ = strings.Cut(notice.Message, ": ")
		}
	}
	return reasons
}

// compile gives each object its number in the list, from 1, as its line.
func compile(objects []object) (*policies.Set, error) {
	docs := make([]document.Document, len(objects))
	for i, o := range objects {
		docs[i] = document.Document{File: "cluster", Line: i + 1, Value: o.Object}
	}
	return load.CompileContent(policies.Content{Documents: docs}, policies.Settings{})
}

func byKindAndName(a, b object) int {
	return cmp.Or(cmp.Compare(a.GetKind(), b.GetKind()), cmp.Compare(a.GetName(), b.GetName()))
}
