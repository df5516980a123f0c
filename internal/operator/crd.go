package operator

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/kubeclient"
)

const establishTimeout = 30 * time.Second

// CRDs gives copies of the definitions that the capabilities declare.
func (m *Module) CRDs() []*unstructured.Unstructured {
	var all []*unstructured.Unstructured
	for _, c := range m.capabilities {
		for _, crd := range c.crds {
			all = append(all, crd.DeepCopy())
		}
	}
	return all
}

// InstallCRDs applies the definitions and waits until the cluster serves them.
func (m *Module) InstallCRDs(ctx context.Context, client *kubeclient.Client) error {
	crds := kubeclient.For[*unstructured.Unstructured](client, kubeclient.Resource{
		Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition", Plural: "customresourcedefinitions",
	})
	for _, crd := range m.CRDs() {
		_, err := crds.Apply(ctx, crd, kubeclient.ApplyOptions{FieldManager: string(m.name)})
		if err == nil {
			err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, establishTimeout, true, func(ctx context.Context) (bool, error) {
				live, err := crds.Get(ctx, crd.GetName())
				return err == nil && hasEntry(live, map[string]any{"type": "Established", "status": "True"}, "status", "conditions"), err
			})
		}
		if err != nil {
			return fmt.Errorf("install CustomResourceDefinition %s: %w", crd.GetName(), err)
		}
	}
	return nil
}

func (c *checked) checkCRDs() (problems []error) {
	for _, text := range c.CRDs {
		documents, err := document.Objects("Defines", text)
		if err == nil && len(documents) == 0 {
			err = fmt.Errorf("Defines was given %d bytes, and no definition", len(text))
		}
		if err != nil {
			problems = append(problems, err)
		}
		for _, doc := range documents {
			if crd := doc.Object(); crd.GetKind() != "CustomResourceDefinition" || crd.GetName() == "" {
				problems = append(problems, doc.Errorf("this %s is not a named CustomResourceDefinition", crd.GetKind()))
			} else {
				c.crds = append(c.crds, crd)
			}
		}
	}
	return problems
}

// agreesWithCRDs catches a Go type that has drifted from its definition, and so would match nothing.
func (c *checked) agreesWithCRDs(resource kubeclient.Resource) error {
	for _, crd := range c.crds {
		spec := func(path ...string) string {
			value, _, _ := unstructured.NestedString(crd.Object, append([]string{"spec"}, path...)...)
			return value
		}
		switch {
		case spec("group") != resource.Group || spec("names", "kind") != resource.Kind:
		case spec("names", "plural") != resource.Plural:
			return fmt.Errorf("the plural of %s is %s in its definition, not %s", resource.Kind, spec("names", "plural"), resource.Plural)
		case (spec("scope") == "Namespaced") != resource.Namespaced:
			return fmt.Errorf("the scope of %s is %s in its definition, but its Resource has Namespaced: %t", resource.Kind, spec("scope"), resource.Namespaced)
		case !hasEntry(crd, map[string]any{"name": resource.Version, "served": true}, "spec", "versions"):
			return fmt.Errorf("the definition of %s serves no version %s", resource.Kind, resource.Version)
		}
	}
	return nil
}

// hasEntry reports whether the list at path has an entry with all the wanted scalar fields.
func hasEntry(object *unstructured.Unstructured, wanted map[string]any, path ...string) bool {
	field, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	list, _ := field.([]any)
	return slices.ContainsFunc(list, func(entry any) bool {
		fields, _ := entry.(map[string]any)
		for name, value := range wanted {
			if fields[name] != value {
				return false
			}
		}
		return true
	})
}
