package policies_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

// Its privileged field is on line 11.
const privilegedPod = `
apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  containers:
  - name: app
    image: example.com/app:1
    securityContext:
      privileged: true
`

const plainPod = `
apiVersion: v1
kind: Pod
metadata: {name: plain}
spec:
  containers: [{name: app, image: example.com/app:1}]
`

// ownerTemplate wants a label on whatever its constraints match.
const ownerTemplate = `
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: needslabel}
spec:
  crd:
    spec:
      names: {kind: NeedsLabel}
      validation:
        openAPIV3Schema:
          type: object
          properties: {label: {type: string}}
  targets:
  - target: admission.k8s.gatekeeper.sh
    rego: |
      package needslabel

      violation[{"msg": msg}] {
        not input.review.object.metadata.labels[input.parameters.label]
        msg := sprintf("%s needs the label %s", [input.review.name, input.parameters.label])
      }
`

// ownerConstraint gives a constraint on a core kind, with further lines for its spec.
func ownerConstraint(kind string, spec ...string) string {
	return fmt.Sprintf(`
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: NeedsLabel
metadata: {name: owned}
spec:
  match: {kinds: [{apiGroups: [""], kinds: [%s]}]}
  parameters: {label: owner}
  %s
`, kind, strings.Join(spec, "\n  "))
}

// apply writes manifests to a cluster. Namespaced objects go into the namespace; the others are deleted after the test.
func apply(t testing.TB, cluster *sandboxtest.Cluster, namespace, manifests string) {
	t.Helper()
	for _, doc := range must.Get(document.Objects("manifests", []byte(manifests)))(t) {
		object := doc.Object()
		var resource kubeclient.Resource
		var collection kubeclient.Collection[*unstructured.Unstructured]
		// A kind that has just been defined takes a moment to be served.
		sandboxtest.Eventually(t, func() (err error) {
			if resource, err = cluster.Client.Resolve(t.Context(), object.GroupVersionKind()); err != nil {
				return err
			}
			collection = kubeclient.For[*unstructured.Unstructured](cluster.Client, resource)
			if object.GetNamespace() != "" {
				namespace = object.GetNamespace()
			}
			collection = collection.In(namespace)
			_, err = collection.Apply(t.Context(), object, kubeclient.ApplyOptions{FieldManager: "test", Force: true})
			return err
		})
		if !resource.Namespaced {
			sandboxtest.Cleanup(t, func(ctx context.Context) error {
				return collection.Delete(ctx, object.GetName(), kubeclient.DeleteOptions{})
			})
		}
	}
}

// definition is a CustomResourceDefinition that takes any fields.
func definition(group, version, kind, plural, scope string) string {
	return fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[4]s.%[1]s}
spec:
  group: %[1]s
  scope: %[5]s
  names: {kind: %[3]s, plural: %[4]s}
  versions:
  - {name: %[2]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`, group, version, kind, plural, scope)
}
