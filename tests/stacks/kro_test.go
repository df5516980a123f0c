// Package stacks_test runs the built binary against the real kro controller.
package stacks_test

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

// The cluster is private, since kro and its definitions are cluster-wide.
func TestStacks(t *testing.T) {
	controller := sandboxtest.Program(t, programs.Kro)
	cluster, _ := sandboxtest.Private(t)
	newUser := func(t *testing.T) user {
		return user{t, harness.New(t).On(cluster, cluster.Module(t))}
	}

	early := newUser(t)
	early.WriteFile(t, "platform/note.yaml", noteDefinition("Early"))
	early.Stdin = instance("Early", "one", "text: hello")
	e := early.environment(1, "provision", "-f", "-", "--shared", "platform", "--key", "early")
	early.Run(t, "status", e.ID).Expect(t, 0, "failed", "kro is not installed")
	early.Run(t, "stacks").Expect(t, 0, "degraded", "kro is not installed")
	early.Run(t, "doctor").Expect(t, 0)
	early.With("POSTERN_SHARED", "platform").Run(t, "doctor").Expect(t, 1, "kro is not installed")

	startKro(t, cluster, controller)
	for name, test := range map[string]func(user){
		"an environment goes on once kro is there": func(u user) {
			u.Postern = early.Postern
			u.tickUntil(e.ID, preview.Ready)
		},
		"the public examples":                  testPublicExamples,
		"nested definitions":                   testNestedDefinitions,
		"singletons":                           testSingletons,
		"kro's messages":                       testKroMessages,
		"a child that escapes":                 testEscapingChild,
		"children that are allowed elsewhere":  testAllowedChildren,
		"an instance that makes its namespace": testOwnNamespace,
		"a child that cannot run":              testFailingChild,
		"a plan through kubectl":               testPlanThroughKubectl,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newUser(t))
		})
	}
}

func startKro(t *testing.T, cluster *sandboxtest.Cluster, controller string) {
	t.Helper()
	files, err := programs.KroCRDs(t.Context())
	must.Succeed(t, err)
	owner := apply.Owner{Manager: "test", Labels: map[string]string{"example.com/owner": "test"}}
	applier := apply.New(cluster.Client, owner)
	for _, file := range files {
		text, err := os.ReadFile(file)
		must.Succeed(t, err)
		documents, err := document.Objects(file, text)
		must.Succeed(t, err)
		crd := owner.Prepare(documents[0].Object().Object)
		live, err := applier.Get(t.Context(), crd.Ref)
		must.Succeed(t, err)
		_, err = applier.Apply(t.Context(), crd, live, apply.Options{})
		must.Succeed(t, err)
	}
	sandboxtest.Eventually(t, func() error {
		_, err := cluster.Client.Resolve(t.Context(), schema.FromAPIVersionAndKind("internal.kro.run/v1alpha1", "GraphRevision"))
		if err == nil {
			_, err = cluster.Client.Resolve(t.Context(), schema.FromAPIVersionAndKind("kro.run/v1alpha1", "ResourceGraphDefinition"))
		}
		return err
	})
	command := exec.Command(controller, "--metrics-bind-address=0",
		fmt.Sprint("--health-probe-bind-address=127.0.0.1:", sandboxtest.FreePort(t)),
		"--instance-requeue-interval=500ms", "--rgd-progress-requeue-delay=500ms")
	command.Env = []string{"KUBECONFIG=" + cluster.Kubeconfig, "HOME=" + t.TempDir()}
	process, err := child.Start(command)
	must.Succeed(t, err)
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			output := process.Output()
			t.Log(output[max(0, len(output)-4000):])
		}
	})
}

// A user has a module and a working folder of their own.
type user struct {
	t *testing.T
	harness.Postern
}

// environment runs a command that answers with one.
func (u user) environment(code int, arguments ...string) (e preview.Environment) {
	u.t.Helper()
	u.Run(u.t, append(arguments, "-o", "json")...).Expect(u.t, code).Decode(u.t, &e)
	return e
}

func (u user) tickUntil(id string, want preview.Status) (e preview.Environment) {
	u.t.Helper()
	sandboxtest.Eventually(u.t, func() error {
		u.Run(u.t, "tick").Expect(u.t, 0)
		e = u.environment(0, "status", id)
		if e.Status != want {
			return fmt.Errorf("%s is %s (%s), want %s", id, e.Status, e.Reason, want)
		}
		return nil
	})
	return e
}

func (u user) list(apiVersion, kind, namespace string) []*unstructured.Unstructured {
	u.t.Helper()
	resource, err := u.Cluster.Client.Resolve(u.t.Context(), schema.FromAPIVersionAndKind(apiVersion, kind))
	must.Succeed(u.t, err)
	collection := kubeclient.For[*unstructured.Unstructured](u.Cluster.Client, resource).In(namespace)
	objects, err := collection.Collect(u.t.Context(), kubeclient.ListOptions{})
	must.Succeed(u.t, err)
	return objects
}
