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
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

// portedOrders is testdata/pepr-module.js as a capability. It no longer gives a Secret the key "obsolete".
func (i install) portedOrders(seen *journal) *capability.Capability {
	c := i.capability()
	c.ReplacesFinalizer(peprFinalizer)
	whenSettings(c).IsCreatedOrUpdated().
		Reconcile(func(ctx context.Context, change *configMapChange) error {
			order := change.Object
			meta := metav1.ObjectMeta{
				Namespace: order.Namespace, Name: capability.PeprName("Receipt_" + order.Name), OwnerReferences: capability.OwnedBy(order),
			}
			err := change.Apply(ctx, &corev1.Secret{ObjectMeta: meta, Data: map[string][]byte{"order": []byte(order.Name)}})
			seen.add("reconciled", order.Name, err)
			return err
		}).
		Finalize(func(ctx context.Context, change *configMapChange) error {
			item, err := change.Store.Get(ctx, "orders/"+change.Object.Name)
			seen.add("finalized", change.Object.Name, string(item.Value))
			return err
		})
	return c
}

// The numbers are those of the steps in docs/capabilities/from-pepr.md. The capability runs in this process, in place of an install.
func TestTheCutOverFromPeprLosesNothing(t *testing.T) {
	in := newInstall(t)
	postern := harness.New(t).On(in.Cluster, in.name)
	kubectl := postern
	kubectl.Binary = sandboxtest.Program(t, programs.Kubectl)
	secrets := kubeclient.For[*corev1.Secret](in.Client, kubeclient.Secrets).In(in.namespace)

	pepr := in.startPepr()
	store := pepr.name + "-store"
	for _, name := range []string{"kept.1", "leaving"} {
		in.create(name)
		in.awaitInPeprStore(store, "orders/"+name)
	}
	receipt := must.Get(secrets.Get(t.Context(), "receipt-kept-1"))(t)

	// Port it.
	seen := &journal{t: t}
	c := in.portedOrders(seen)
	expectPeprsNames(t, pepr)

	// 1. Run it in shadow mode, which changes nothing.
	in.admitWith(admission.Options{Capabilities: in.frozen(in.Client, c).Policies(), Shadow: true})
	in.awaitAdmittedWith(peprFinalizer)

	// 2. Stop Pepr's watcher. What is deleted now waits.
	pepr.watcher.Kill()
	in.delete("leaving")

	// 3. Copy the store.
	postern.Stdin = kubectl.Run(t, "get", "peprstore", store, "-n", peprNamespace, "-o", "yaml").Expect(t, 0).Stdout
	postern.Run(t, "store", "import", "-").Expect(t, 0)

	// 4. Run all of it.
	in.admitThrough(in.serving(in.Client, c))
	seen.await("finalized leaving taken by Pepr")
	awaitGone(t, in.configMaps(), "leaving")
	seen.await("reconciled kept.1 <nil>")

	// 5. Remove Pepr's webhooks, and then the rest of it.
	kubectl.Run(t, "delete", "mutatingwebhookconfiguration", pepr.name).Expect(t, 0)
	in.awaitAdmittedWith(string(in.name) + ".postern.dev/c")
	pepr.admission.Kill()
	kubectl.Run(t, "delete", "peprstore", store, pepr.name+"-schedule", "-n", peprNamespace).Expect(t, 0)

	// 6. Have Pepr give up its fields.
	bare := "---\n{apiVersion: v1, kind: Secret, metadata: {name: receipt-kept-1, namespace: " + in.namespace + "}}"
	kubectl.Run(t, "apply", "--server-side", "--field-manager=pepr", "-f", kubectl.WriteFile(t, "receipt.yaml", bare)).Expect(t, 0)
	adopted := must.Get(secrets.Get(t.Context(), "receipt-kept-1"))(t)
	if adopted.UID != receipt.UID || fmt.Sprintf("%s", adopted.Data) != "map[order:kept.1]" || len(adopted.OwnerReferences) != 1 {
		t.Errorf("the child was %v, and is %v", receipt, adopted)
	}

	in.delete("kept.1")
	seen.await("finalized kept.1 taken by Pepr")
	awaitGone(t, in.configMaps(), "kept.1")
}

func (i install) awaitInPeprStore(store, key string) {
	i.t.Helper()
	resource := kubeclient.Resource{Group: "pepr.dev", Version: "v1", Kind: "PeprStore", Plural: "peprstores", Namespaced: true}
	stores := kubeclient.For[*unstructured.Unstructured](i.Client, resource).In(peprNamespace)
	awaitObject(i.t, stores, store, func(u *unstructured.Unstructured) bool { return strings.Contains(fmt.Sprint(u.Object["data"]), key) })
}

func expectPeprsNames(t *testing.T, pepr peprModule) {
	t.Helper()
	names := make([]string, len(titles))
	for i, title := range titles {
		names[i] = capability.PeprName(title)
	}
	if want := "names: " + strings.Join(names, ",") + ";"; !strings.Contains(pepr.admission.Output(), want) {
		t.Errorf("PeprName gives %s and Pepr printed %s", want, pepr.admission.Output())
	}
}
