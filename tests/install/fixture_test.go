// Package install_test installs the built binary in a real cluster, in every way that can run here.
// No container runs in the sandbox, so the tests start each Deployment's process as a kubelet would.
package install_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"postern.dev/postern/infra/installer"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

// A site is one module on a cluster, as its administrator works with it.
type site struct {
	harness.Postern
	name, system string
}

// newSite takes a postern.yaml that ends within its key install, if it has one, and in which MODULE
// stands for the module's name. The webhooks cover only namespaces with the module's label.
func newSite(t *testing.T, configuration string) site {
	t.Helper()
	s := siteOf(harness.OnCluster(t))
	sandboxtest.Cleanup(t, func(ctx context.Context) error {
		_, err := installer.Installer{Client: s.Cluster.Client, Module: s.Module}.Uninstall(ctx, false)
		return err
	})
	s.configure(t, configuration)
	return s
}

func siteOf(p harness.Postern) site {
	return site{Postern: p.With("POSTERN_API_TOKEN", ""), name: string(p.Module), system: p.Module.SystemNamespace()}
}

func (s site) configure(t *testing.T, configuration string) {
	t.Helper()
	if !strings.Contains(configuration, "install:") {
		configuration += "\ninstall:"
	}
	s.WriteFile(t, "postern.yaml",
		s.named(configuration+"\n  webhooks: {timeoutSeconds: 30, namespaceSelector: {matchLabels: {postern.dev/module: MODULE}}}\n"))
}

func (s site) named(text string) string { return strings.ReplaceAll(text, "MODULE", s.name) }

// tool is another program in the same folder and environment.
func tool(t *testing.T, p harness.Postern, program programs.Program) harness.Postern {
	p.Binary = sandboxtest.Program(t, program)
	return p
}

// applyManifests installs the plain manifests, as the manual says to.
func (s site) applyManifests(t *testing.T) {
	t.Helper()
	s.Run(t, "manifests", "--out", "deploy").Expect(t, 0)
	tool(t, s.Postern, programs.Kubectl).Run(t, "apply", "--filename", "deploy", "--warnings-as-errors").Expect(t, 0)
}

func (s site) secret(t *testing.T, key string) string {
	t.Helper()
	namespace, name := s.system, s.name+"-secrets"
	if key == "webhookSecret" {
		namespace, name = s.Module.StoreNamespace(), s.name+"-webhook"
	}
	return string(get[*corev1.Secret](t, s.Cluster, kubeclient.Secrets, namespace, name).Data[key])
}

// judgedNamespace gives a namespace in which the apiserver has been seen to call the webhooks.
func (s site) judgedNamespace(t *testing.T) string {
	t.Helper()
	namespace := s.Cluster.Namespace(t, s.Module.Labels())
	sandboxtest.Eventually(t, func() error {
		_, err := s.tryPod(t.Context(), namespace, true)
		return refusal(err, "denied the request")
	})
	return namespace
}

// tryPod makes a dry run, which goes through admission like any write.
func (s site) tryPod(ctx context.Context, namespace string, privileged bool) (*corev1.Pod, error) {
	return kubeclient.For[*corev1.Pod](s.Cluster.Client.DryRun(), kubeclient.Pods).In(namespace).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "trial"},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: "shell", Image: "busybox", SecurityContext: &corev1.SecurityContext{Privileged: &privileged}}},
		},
	})
}

// refusal is nil if err holds the text.
func refusal(err error, text string) error {
	if err == nil || !strings.Contains(err.Error(), text) {
		return fmt.Errorf("want a refusal with %q, got: %w", text, err)
	}
	return nil
}

func get[T metav1.Object](t *testing.T, cluster *sandboxtest.Cluster, resource kubeclient.Resource, namespace, name string) T {
	t.Helper()
	object, err := kubeclient.For[T](cluster.Client, resource).In(namespace).Get(t.Context(), name)
	must.Succeed(t, err)
	return object
}

// create writes the object of a manifest as it is, by POST.
func create(ctx context.Context, client *kubeclient.Client, manifest string) error {
	documents, err := document.Objects("manifest", []byte(manifest))
	if err != nil {
		return err
	}
	object := documents[0].Object()
	resource, err := client.Resolve(ctx, object.GroupVersionKind())
	if err == nil {
		_, err = kubeclient.For[*unstructured.Unstructured](client, resource).Create(ctx, object)
	}
	return err
}

// objects are rendered manifests, in their order.
type objects []*unstructured.Unstructured

func parse(t *testing.T, text string) (parsed objects) {
	t.Helper()
	documents, err := document.Objects("rendered", []byte(text))
	must.Succeed(t, err)
	for _, found := range documents {
		parsed = append(parsed, found.Object())
	}
	return parsed
}

func readFolder(t *testing.T, p harness.Postern, folder string) (all objects) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(p.Dir, folder, "*.yaml"))
	must.Succeed(t, err)
	for _, file := range files {
		all = append(all, parse(t, readFile(t, file))...)
	}
	return all
}

// index finds "Kind/name", or gives -1.
func (o objects) index(ref string) int {
	return slices.IndexFunc(o, func(object *unstructured.Unstructured) bool { return apply.RefOf(object).String() == ref })
}

func find[T any](t *testing.T, o objects, ref string) (typed T) {
	t.Helper()
	i := o.index(ref)
	if i < 0 {
		t.Fatalf("there is no %s", ref)
	}
	must.Succeed(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(o[i].Object, &typed, true))
	return typed
}

func readFile(t *testing.T, elements ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(elements...))
	must.Succeed(t, err)
	return string(text)
}
