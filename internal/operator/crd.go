package operator

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/internal/kube/object"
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
	crds := kubeclient.For[*unstructured.Unstructured](client, kubeclient.CustomResourceDefinitions)
	for _, crd := range m.CRDs() {
		_, err := crds.Apply(ctx, crd, kubeclient.ApplyOptions{FieldManager: string(m.name)})
		if err == nil {
			err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, establishTimeout, true, func(ctx context.Context) (bool, error) {
				live, err := crds.Get(ctx, crd.GetName())
				return err == nil && established(live), err
			})
		}
		if err != nil {
			return fmt.Errorf("install CustomResourceDefinition %s: %w", crd.GetName(), err)
		}
	}
	return nil
}

func (c *spec) checkCRDs() (problems []error) {
	for _, text := range c.declared.CRDs {
		documents, err := document.Objects("Defines", text)
		if err == nil && len(documents) == 0 {
			err = fmt.Errorf("Defines was given %d bytes, and no definition", len(text))
		}
		if err != nil {
			problems = append(problems, err)
		}
		for _, doc := range documents {
			if crd := doc.Object(); crd.GetKind() != kinds.CRD.Kind || crd.GetName() == "" {
				problems = append(problems, doc.Errorf("this %s is not a named CustomResourceDefinition", crd.GetKind()))
			} else {
				c.crds = append(c.crds, crd)
			}
		}
	}
	return problems
}

// agreesWithCRDs catches a Go type that has drifted from its definition, and so would match nothing.
func (c *spec) agreesWithCRDs(resource kubeclient.Resource) error {
	for _, crd := range c.crds {
		defined, served := kinds.FromCRD(crd.Object)
		switch {
		case defined.Group != resource.Group || defined.Kind != resource.Kind:
		case defined.Plural != resource.Plural:
			return fmt.Errorf("the plural of %s is %s in its definition, not %s", resource.Kind, defined.Plural, resource.Plural)
		case defined.Namespaced != resource.Namespaced:
			return fmt.Errorf("the scope of %s is %s in its definition, but its Resource has Namespaced: %t",
				resource.Kind, object.String(crd.Object, "spec", "scope"), resource.Namespaced)
		case !slices.Contains(served, resource.Version):
			return fmt.Errorf("the definition of %s serves no version %s", resource.Kind, resource.Version)
		}
	}
	return nil
}

func established(crd *unstructured.Unstructured) bool {
	for _, condition := range object.Maps(crd.Object, "status", "conditions") {
		if condition["type"] == "Established" {
			return condition["status"] == "True"
		}
	}
	return false
}
