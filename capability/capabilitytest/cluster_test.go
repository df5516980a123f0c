package capabilitytest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/capability"
	"postern.dev/postern/capability/capabilitytest"
	"postern.dev/postern/kubeclient"
)

type change = capability.Change[*corev1.ConfigMap]

func settings() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}}
}

func TestADryRunIsMutatedButNothingIsStored(t *testing.T) {
	c := capability.New("c")
	capability.When[*corev1.ConfigMap](c).IsCreated().Mutate(func(ctx context.Context, req *capability.Request[*corev1.ConfigMap]) error {
		capability.SetLabel(req.Object, "seen", "yes")
		_, err := req.Store.Set(ctx, "k", nil, capability.Forever)
		return errors.Join(err, req.Apply(ctx, &corev1.Secret{ObjectMeta: req.Object.ObjectMeta}))
	})
	cluster := capabilitytest.NewCluster(c)
	defer cluster.Close()
	cluster.DryRun = true

	object := settings()
	if err := cluster.Create(object); err != nil || object.Labels["seen"] != "yes" {
		t.Fatalf("labels %v, error %v", object.Labels, err)
	}
	_, err := cluster.Store("c").Get(t.Context(), "k")
	if !errors.Is(err, capability.ErrNotFound) || !apierrors.IsNotFound(cluster.Get(object)) ||
		!apierrors.IsNotFound(cluster.Get(&corev1.Secret{ObjectMeta: object.ObjectMeta})) {
		t.Error("something was stored")
	}
}

func TestAFailedReconcileIsReportedAndTriedAgainOnAdvance(t *testing.T) {
	errDown := errors.New("down")
	results := []error{errDown, nil}
	c := capability.New("c")
	capability.When[*corev1.ConfigMap](c).IsCreated().Reconcile(func(context.Context, *change) (err error) {
		err, results = results[0], results[1:]
		return err
	})
	cluster := capabilitytest.NewCluster(c)
	defer cluster.Close()
	if err := cluster.Create(settings()); !errors.Is(err, errDown) {
		t.Errorf("Create = %v", err)
	}
	if err := cluster.Advance(0); err != nil || len(results) > 0 {
		t.Errorf("Advance = %v, with %d calls still expected", err, len(results))
	}
}

func TestCallbacksThatNeverSettleAreAnError(t *testing.T) {
	c := capability.New("c")
	capability.When[*corev1.ConfigMap](c).IsCreatedOrUpdated().Watch(func(ctx context.Context, change *change) error {
		capability.SetLabel(change.Object, "version", change.Object.ResourceVersion)
		_, err := kubeclient.For[*corev1.ConfigMap](change.Client, kubeclient.ConfigMaps).Update(ctx, change.Object)
		return err
	})
	cluster := capabilitytest.NewCluster(c)
	defer cluster.Close()
	if err := cluster.Create(settings()); err == nil || !strings.Contains(err.Error(), "still making changes") {
		t.Errorf("Create = %v", err)
	}
}

func TestValidatorsSeeAGeneratedNameAndMutatorsDoNot(t *testing.T) {
	var names []string
	record := func(_ context.Context, req *capability.Request[*corev1.Pod]) error {
		names = append(names, req.Object.Name)
		return nil
	}
	c := capability.New("c")
	capability.When[*corev1.Pod](c).IsCreated().Mutate(record).Validate(record)
	cluster := capabilitytest.NewCluster(c)
	defer cluster.Close()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "web-"}}
	if err := cluster.Create(pod); err != nil || strings.Join(names, ",") != ",web-00001" || pod.Name != "web-00001" {
		t.Errorf("saw %q and stored %q: %v", names, pod.Name, err)
	}
}

func TestAnImpossibleBindingPanicsWithItsPlace(t *testing.T) {
	c := capability.New("c")
	capability.When[*corev1.Pod](c).IsCreated()
	defer func() {
		if message := fmt.Sprint(recover()); !strings.Contains(message, "cluster_test.go:") {
			t.Errorf("the panic is %s", message)
		}
	}()
	capabilitytest.NewCluster(c)
}

func TestRetryAfterIsAFailureWhereNothingRetries(t *testing.T) {
	c := capability.New("c")
	capability.When[*corev1.ConfigMap](c).IsCreated().Watch(func(context.Context, *change) error { return capability.RetryAfter(time.Second) })
	cluster := capabilitytest.NewCluster(c)
	defer cluster.Close()
	if err := cluster.Create(settings()); err == nil || !strings.Contains(err.Error(), "only Reconcile and Finalize") {
		t.Errorf("Create = %v", err)
	}
}

// The usual schema of a condition requires its message, even an empty one.
func TestAStatusKeepsTheEmptyFieldsThatItsTypeSends(t *testing.T) {
	c := capability.New("c")
	capability.When[*corev1.Service](c).IsCreatedOrUpdated().
		Reconcile(func(ctx context.Context, change *capability.Change[*corev1.Service]) error {
			meta.SetStatusCondition(&change.Object.Status.Conditions, metav1.Condition{
				Type: "Ready", Status: metav1.ConditionTrue, Reason: "Done", LastTransitionTime: metav1.NewTime(change.Now()),
			})
			return change.UpdateStatus(ctx)
		})
	cluster := capabilitytest.NewCluster(c)
	defer cluster.Close()
	service := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Service",
		"metadata": map[string]any{"name": "web"}}}
	err := cluster.Create(service)
	const want = "map[conditions:[map[lastTransitionTime:2030-01-01T00:00:00Z message: reason:Done status:True type:Ready]]]"
	if got := fmt.Sprint(service.Object["status"]); err != nil || got != want {
		t.Errorf("the status is %s: %v", got, err)
	}
}
