package infra

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/plan"
)

// sharedObjects are what the blueprints' environments have in common.
type sharedObjects struct {
	// byBlueprint holds them as written, but with Kustomize and Helm already run.
	byBlueprint map[string][]*unstructured.Unstructured

	// defined are the resources that the definitions add.
	defined    []schema.GroupResource
	inRegistry []schema.GroupResource
	// atClusterScope holds each as "resource.group/name".
	atClusterScope []string
	clusterScoped  []schema.GroupResource
}

func readShared(ctx context.Context, c *config.Config) (sharedObjects, error) {
	shared := sharedObjects{byBlueprint: map[string][]*unstructured.Unstructured{}}
	all := c.AllBlueprints()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if err := shared.read(ctx, name, all[name], c.Name.RegistryNamespace()); err != nil {
			return shared, fmt.Errorf("shared: %w", err)
		}
	}
	return shared, nil
}

func (s *sharedObjects) read(ctx context.Context, name string, recipe blueprint.Blueprint, registry string) error {
	if len(recipe.Shared) == 0 {
		return nil
	}
	objects, err := source.Read(ctx, recipe.Shared, nil, source.Options{})
	if err != nil {
		return err
	}
	for _, object := range objects {
		s.byBlueprint[name] = append(s.byBlueprint[name], &unstructured.Unstructured{Object: object.Content})
	}
	if recipe.Cluster != "" {
		return nil
	}
	// A plan says what each object is and where it goes, but only for an environment that holds something.
	anything := plan.Object{Content: map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "any"}}}
	planned, err := plan.New([]plan.Object{anything}, plan.Options{Namespace: "any", Shared: objects, SharedNamespace: registry})
	if err != nil {
		return err
	}
	s.note(planned.Shared)
	return nil
}

// note takes declarations in a plan's order, where a definition comes before its instances.
func (s *sharedObjects) note(declarations []plan.Declaration) {
	plurals := map[schema.GroupKind]string{}
	resourceFor := func(kind schema.GroupKind) schema.GroupResource {
		if plural := plurals[kind]; plural != "" {
			return schema.GroupResource{Group: kind.Group, Resource: plural}
		}
		return resourceOf(kind)
	}
	for _, declaration := range declarations {
		if declaration.Defines != nil {
			kind := declaration.Defines.GroupVersionKind().GroupKind()
			plurals[kind], _, _ = unstructured.NestedString(declaration.Props, "spec", "names", "plural")
			s.defined = append(s.defined, resourceFor(kind))
		}
		object := declaration.Object()
		resource := resourceFor(object.GroupVersionKind().GroupKind())
		if declaration.Defines == nil && object.GetNamespace() != "" {
			s.inRegistry = append(s.inRegistry, resource)
			continue
		}
		s.clusterScoped = append(s.clusterScoped, resource)
		s.atClusterScope = append(s.atClusterScope, resource.String()+"/"+object.GetName())
	}
}

// addRights cannot name the objects, since RBAC ignores names on a create. The confining policy does.
func (s sharedObjects) addRights(needed rights, registry string) {
	needed.add(clusterWide, allow(managing, s.clusterScoped...)...)
	needed.add(registry, allow(managing, s.inRegistry...)...)
	if len(s.defined) > 0 {
		// It waits for the CRDs that kro generates, and counts instances before it removes a definition.
		needed.add(clusterWide, allow(reading, append(resources("customresourcedefinitions.apiextensions.k8s.io"), s.defined...)...)...)
	}
}
