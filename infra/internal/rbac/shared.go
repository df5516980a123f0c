package rbac

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/operator"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/plan"
)

// Shared describes the objects that each blueprint's environments have in common.
type Shared struct {
	// ByBlueprint holds them as written, but with Kustomize and Helm already run.
	ByBlueprint map[string][]*unstructured.Unstructured

	// defined are the resources that the definitions add.
	defined    []schema.GroupResource
	inRegistry []schema.GroupResource
	// clusterScopedNames holds each object outside namespaces as "resource.group/name".
	clusterScopedNames []string
	clusterScoped      []schema.GroupResource
}

// ReadShared reads the shared objects of every blueprint.
func ReadShared(ctx context.Context, c *config.Config) (Shared, error) {
	shared := Shared{ByBlueprint: map[string][]*unstructured.Unstructured{}}
	all := c.AllBlueprints()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if err := shared.read(ctx, name, all[name], c.Name.RegistryNamespace()); err != nil {
			return shared, fmt.Errorf("shared: %w", err)
		}
	}
	return shared, nil
}

func (s *Shared) read(ctx context.Context, name string, b blueprint.Blueprint, registry string) error {
	if len(b.Shared) == 0 {
		return nil
	}
	objects, err := source.Read(ctx, b.Shared, nil, source.Options{})
	if err != nil {
		return err
	}
	for _, object := range objects {
		s.ByBlueprint[name] = append(s.ByBlueprint[name], &unstructured.Unstructured{Object: object.Content})
	}
	if b.Cluster != "" {
		return nil
	}
	// A plan says what each object is and where it goes, but only for an environment that holds something.
	anything := plan.Object{Content: map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "any"}}}
	planned, err := plan.New([]plan.Object{anything}, plan.Options{Namespace: "any", Shared: objects, SharedNamespace: registry})
	if err != nil {
		return err
	}
	s.addResources(planned.Shared)
	return nil
}

// addResources takes declarations in a plan's order, where a definition comes before its instances.
func (s *Shared) addResources(declarations []plan.Declaration) {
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
		s.clusterScopedNames = append(s.clusterScopedNames, resource.String()+"/"+object.GetName())
	}
}

// addRights grants whole resources, since RBAC ignores names on a create. [Provisioner.Confinement] limits them by name.
func (s Shared) addRights(rights operator.Rights, registry string) {
	rights.Add(clusterWide, allow(managing, s.clusterScoped...)...)
	rights.Add(registry, allow(managing, s.inRegistry...)...)
	if len(s.defined) > 0 {
		// It waits for the CRDs that kro generates, and counts instances before it removes a definition.
		rights.Add(clusterWide, allow(reading, append(resources("customresourcedefinitions.apiextensions.k8s.io"), s.defined...)...)...)
	}
}
