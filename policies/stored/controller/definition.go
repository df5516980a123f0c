package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies/load"
	"postern.dev/postern/policies/stored"
)

// definedByLabel marks Postern's definitions. It is not an install's label, so no uninstall takes them, or the policies, away.
const definedByLabel = "postern.dev/defined-by"

const reportsGroup = "wgpolicyk8s.io"

// reportKinds are those that the audit writes.
var reportKinds = []stored.Kind{
	{Tool: "reports", Group: reportsGroup, Name: "ClusterPolicyReport", Plural: "clusterpolicyreports", Versions: []string{"v1alpha2"}},
	{Tool: "reports", Group: reportsGroup, Name: "PolicyReport", Plural: "policyreports", Versions: []string{"v1alpha2"}, Namespaced: true},
}

// defineKinds only ever creates, so another tool's definition stays as it is.
func (c *Controller) defineKinds(ctx context.Context, snapshot *stored.Snapshot) error {
	var errs []error
	for _, kind := range slices.Concat(stored.Kinds, reportKinds) {
		wanted := kind.Tool == stored.Postern || slices.Contains(c.Define, string(kind.Tool))
		if wanted && !kind.Unsupported && !snapshot.Running[kind.Tool] && !snapshot.Defined[kind.DefinitionName()] {
			errs = append(errs, c.create(ctx, c.definition(kind)))
		}
	}
	return errors.Join(errs...)
}

// defineConstraints gives a template its kind, and reports whether that exists. The template owns the definition,
// so deleting it deletes its constraints, as in Gatekeeper.
func (c *Controller) defineConstraints(ctx context.Context, template *stored.Object, objects *load.Objects) (bool, error) {
	names := object.Map(template.Object, "spec", "crd", "spec", "names")
	kind := stored.ConstraintKind(object.String(names, "kind"))
	exists := objects.Defined[template.GetName()+"."+stored.ConstraintsGroup]
	if kind.Plural != template.GetName() || template.GetDeletionTimestamp() != nil {
		return exists, nil
	}
	if exists {
		return true, c.openSchema(ctx, template, kind)
	}
	if len(objects.Problems[template.Address()]) > 0 {
		return false, nil
	}

	definition := c.definition(kind)
	definition.SetLabels(labels.Merge(definition.GetLabels(), labels.Set{"gatekeeper.sh/constraint": "yes"}))
	definition.SetOwnerReferences([]metav1.OwnerReference{{
		APIVersion: template.GetAPIVersion(), Kind: template.GetKind(), Name: template.GetName(), UID: template.GetUID(), Controller: new(true),
	}})
	defined := object.Map(definition.Object, "spec", "names")
	defined["categories"], defined["shortNames"] = []string{"constraint", "constraints"}, names["shortNames"]
	return false, c.create(ctx, definition)
}

// openSchema is for a kind that Gatekeeper made of an earlier version of the template, and that would drop a new parameter.
func (c *Controller) openSchema(ctx context.Context, template *stored.Object, kind stored.Kind) error {
	for _, entry := range object.Maps(template.Object, "status", "byPod") {
		if entry["observedGeneration"] == template.GetGeneration() && entry["errors"] == nil {
			return nil
		}
	}
	definitions := kubeclient.For[*metav1.PartialObjectMetadata](c.Source.Client, kubeclient.CustomResourceDefinitions)
	live, err := definitions.Get(ctx, kind.DefinitionName())
	if err != nil || live.Labels[definedByLabel] != "" || !metav1.IsControlledBy(live, template) {
		return err
	}
	patch, err := json.Marshal(fields{
		"metadata": fields{"labels": fields{definedByLabel: string(c.Source.Module)}, "resourceVersion": live.ResourceVersion},
		"spec":     fields{"versions": versionsOf(kind)},
	})
	if err == nil {
		_, err = definitions.Patch(ctx, live.Name, types.MergePatchType, patch)
	}
	return err
}

func (c *Controller) create(ctx context.Context, definition *unstructured.Unstructured) error {
	_, err := kubeclient.For[*unstructured.Unstructured](c.Source.Client, kubeclient.CustomResourceDefinitions).Create(ctx, definition)
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("define %s: %w", definition.GetName(), err)
	}
	return nil
}

func (c *Controller) definition(kind stored.Kind) *unstructured.Unstructured {
	scope := "Cluster"
	if kind.Namespaced {
		scope = "Namespaced"
	}
	definition := &unstructured.Unstructured{Object: fields{"spec": fields{
		"group": kind.Group, "scope": scope, "versions": versionsOf(kind),
		"names": fields{"kind": kind.Name, "plural": kind.Plural, "singular": strings.ToLower(kind.Name)},
	}}}
	definition.SetName(kind.DefinitionName())
	definition.SetLabels(map[string]string{definedByLabel: string(c.Source.Module)})
	return definition
}

// versionsOf leaves every field open. Postern checks an object by compiling it, so no upgrade needs a new definition.
func versionsOf(kind stored.Kind) (versions []fields) {
	for i, name := range kind.Versions {
		version := fields{
			"name": name, "served": true, "storage": i == 0,
			"schema": fields{"openAPIV3Schema": schemaOf(kind, name)}, "subresources": fields{"status": fields{}},
		}
		if kind.Group == stored.ConstraintsGroup {
			version["additionalPrinterColumns"] = []fields{
				{"name": "enforcement-action", "type": "string", "jsonPath": ".spec.enforcementAction"},
				{"name": "total-violations", "type": "integer", "jsonPath": ".status.totalViolations"},
			}
		}
		versions = append(versions, version)
	}
	return versions
}

// schemaOf records with a template whether its version has the legacy schema, since it is always read back as v1.
func schemaOf(kind stored.Kind, version string) fields {
	if kind.Group != stored.Templates.Group {
		return openObject(nil)
	}
	schema := openObject(fields{"legacySchema": fields{"type": "boolean", "default": version != "v1"}})
	for _, key := range []string{"validation", "spec", "crd", "spec"} {
		schema = openObject(fields{key: schema})
	}
	return schema
}

func openObject(properties fields) fields {
	return fields{"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties}
}
