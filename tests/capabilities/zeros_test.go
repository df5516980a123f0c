package capabilities_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

// A toggle has zeros that mean something: its schema defaults them otherwise, or requires them.
type toggle struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Enabled   bool                        `json:"enabled"`
		Weight    int                         `json:"weight"`
		Suffix    string                      `json:"suffix"`
		Retries   int                         `json:"retries,omitempty"`
		Hosts     []string                    `json:"hosts"`
		Resources corev1.ResourceRequirements `json:"resources,omitempty"` // as generated types have it
	} `json:"spec"`
	Status struct {
		Ready bool   `json:"ready"`
		Phase string `json:"phase,omitempty"`
	} `json:"status"`
}

const toggleCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: toggles.GROUP}
spec:
  group: GROUP
  scope: Namespaced
  names: {kind: Toggle, plural: toggles}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                enabled: {type: boolean, default: true}
                weight: {type: integer, default: 5}
                suffix: {type: string, default: x}
                retries: {type: integer, default: 3}
                hosts: {type: array, items: {type: string}}
                resources: {type: object}
            status: {type: object, required: [ready], properties: {ready: {type: boolean}, phase: {type: string}}}
`

func TestApplyAndUpdateStatusSendTheZerosOfAnOwnType(t *testing.T) {
	in := newInstall(t)
	group := string(in.name) + ".example.com"
	resource := kubeclient.Resource{Group: group, Version: "v1", Kind: "Toggle", Plural: "toggles", Namespaced: true}
	c := in.capability()
	c.Defines([]byte(strings.ReplaceAll(toggleCRD, "GROUP", resource.Group)))
	whenSettings(c).IsCreated().Reconcile(func(ctx context.Context, change *configMapChange) error {
		object := &toggle{ObjectMeta: metav1.ObjectMeta{Namespace: in.namespace, Name: change.Object.Name}}
		object.SetGroupVersionKind(resource.GroupVersionKind())
		return change.Apply(ctx, object)
	})
	capability.When[*toggle](c).Of(resource).IsCreated().Reconcile(func(ctx context.Context, change *capability.Change[*toggle]) error {
		if change.Object.Name == "pending" {
			change.Object.Status.Phase = "Pending"
		}
		return change.UpdateStatus(ctx)
	})
	must.Succeed(t, in.load(c).InstallCRDs(t.Context(), in.Client))
	sandboxtest.Cleanup(t, func(ctx context.Context) error {
		definitions := kubeclient.For[*unstructured.Unstructured](in.Client, kubeclient.CustomResourceDefinitions)
		return definitions.Delete(ctx, "toggles."+resource.Group, kubeclient.DeleteOptions{})
	})
	in.serving(in.Client, c)

	toggles := kubeclient.For[*unstructured.Unstructured](in.Client, resource).In(in.namespace)
	for name, status := range map[string]string{"pending": "map[phase:Pending ready:false]", "untouched": "map[ready:false]"} {
		in.create(name)
		stored := awaitObject(t, toggles, name, func(u *unstructured.Unstructured) bool { return fmt.Sprint(u.Object["status"]) == status })
		if spec := fmt.Sprint(stored.Object["spec"]); spec != "map[enabled:false retries:3 suffix: weight:0]" {
			t.Errorf("the spec is %s", spec)
		}
	}
}
