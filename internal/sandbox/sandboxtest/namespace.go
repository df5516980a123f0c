package sandboxtest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/sandbox/node"
	"postern.dev/postern/kubeclient"
)

// Unique returns the prefix, a hyphen and eight random lower-case letters and digits.
func Unique(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:8]) }

// Namespace creates a namespace that is ready for pods and has the given labels, and deletes it after the test.
func (c *Cluster) Namespace(t testing.TB, labels ...map[string]string) string {
	t.Helper()
	meta := metav1.ObjectMeta{Name: Unique("test")}
	for _, set := range labels {
		for key, value := range set {
			metav1.SetMetaDataLabel(&meta, key, value)
		}
	}
	_, err := c.namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: meta})
	must.Succeed(t, err)
	Cleanup(t, func(ctx context.Context) error {
		return c.namespaces().Delete(ctx, meta.Name, kubeclient.DeleteOptions{})
	})

	// Pods are refused until this exists. Making it is quicker than waiting for the controller.
	accounts := kubeclient.For[*corev1.ServiceAccount](c.Client, kubeclient.ServiceAccounts).In(meta.Name)
	_, err = accounts.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}})
	if !apierrors.IsAlreadyExists(err) {
		must.Succeed(t, err)
	}
	return meta.Name
}

// Module returns a module name that no other test has. After the test, its own namespaces and
// all that carry its label are deleted.
func (c *Cluster) Module(t testing.TB) naming.Module {
	t.Helper()
	name := naming.Module(Unique("test"))
	for _, namespace := range name.OwnNamespaces() {
		Cleanup(t, func(ctx context.Context) error {
			return c.namespaces().Delete(ctx, namespace, kubeclient.DeleteOptions{})
		})
	}
	Cleanup(t, func(ctx context.Context) error {
		owned, err := c.namespaces().Collect(ctx, kubeclient.ListOptions{LabelSelector: name.Selector()})
		for _, namespace := range owned {
			if err := c.namespaces().Delete(ctx, namespace.Name, kubeclient.DeleteOptions{}); !gone(err) {
				return err
			}
		}
		return err
	})
	return name
}

// Cleanup runs remove after the test, when the test's own context has already ended. What is
// already gone is no failure.
func Cleanup(t testing.TB, remove func(context.Context) error) {
	t.Helper()
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		if err := remove(ctx); !gone(err) {
			t.Errorf("clean up: %v", err)
		}
	})
}

func gone(err error) bool {
	return err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err)
}

// Play gives everything in a namespace the behaviour from now on, whatever its images say. Given container
// names, it changes only those containers.
func (c *Cluster) Play(t testing.TB, namespace string, behaviour node.Behaviour, containers ...string) {
	t.Helper()
	if len(containers) == 0 {
		c.Annotate(t, namespace, node.PlayAnnotation, string(behaviour))
	}
	for _, container := range containers {
		c.Annotate(t, namespace, node.PlayAnnotation+"."+container, string(behaviour))
	}
}

// Route sends the apiserver's connections to a port of any pod or Service in the namespace to a loopback port.
func (c *Cluster) Route(t testing.TB, namespace string, port, loopbackPort int) {
	t.Helper()
	c.Annotate(t, namespace, node.PortAnnotation(port), strconv.Itoa(loopbackPort))
}

// Annotate sets an annotation of a namespace.
func (c *Cluster) Annotate(t testing.TB, namespace, key, value string) {
	t.Helper()
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{key: value}}})
	must.Succeed(t, err)
	_, err = c.namespaces().Patch(t.Context(), namespace, types.MergePatchType, patch)
	must.Succeed(t, err)
}

func (c *Cluster) namespaces() kubeclient.Collection[*corev1.Namespace] {
	return kubeclient.For[*corev1.Namespace](c.Client, kubeclient.Namespaces)
}
