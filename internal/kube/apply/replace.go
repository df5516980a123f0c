package apply

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/fault"
	kubeobject "postern.dev/postern/internal/kube/object"
)

// mustRunAgain reports whether a Job or a Pod has to be replaced to do its work anew.
func mustRunAgain(object Object, live *unstructured.Unstructured, options Options) bool {
	run := RunOf(object.body)
	otherRun := run != "" && run != RunOf(live)
	if object.GroupKind() != jobKind {
		return object.GroupKind() == podKind && otherRun
	}
	changed := annotation(live, specHashAnnotation) != annotation(object.body, specHashAnnotation)
	return otherRun || changed || (options.RetryFailed && IsFailedJob(live))
}

// IsFailedJob reports whether a live object is a Job that has given up.
func IsFailedJob(live *unstructured.Unstructured) bool {
	return jobHas(live, "Failed") || jobHas(live, "FailureTarget")
}

// HasFailed reports whether a live object is a Job or a Pod that has ended in failure.
func HasFailed(live *unstructured.Unstructured) bool {
	return IsFailedJob(live) || podIs(live, "Failed")
}

// HasSucceeded reports whether a live object is a Job or a Pod that has ended well.
func HasSucceeded(live *unstructured.Unstructured) bool {
	return jobHas(live, "Complete") || podIs(live, "Succeeded")
}

func jobHas(live *unstructured.Unstructured, conditionType string) bool {
	if live == nil || RefOf(live).GroupKind() != jobKind {
		return false
	}
	for _, condition := range kubeobject.Maps(live.Object, "status", "conditions") {
		if condition["type"] == conditionType && condition["status"] == "True" {
			return true
		}
	}
	return false
}

func podIs(live *unstructured.Unstructured, phase string) bool {
	return live != nil && RefOf(live).GroupKind() == podKind && kubeobject.String(live.Object, "status", "phase") == phase
}

// checkReplaceable decides what a refused update means. If the same object
// would be accepted as a new one, only the change was at fault.
func (a *Applier) checkReplaceable(ctx context.Context, object Object, refusal error) error {
	if err := a.checkAsNew(ctx, object); err != nil {
		return err
	}
	if mayHoldData(object.Type) && annotation(object.body, ReplaceAnnotation) != "true" {
		firstLine, _, _ := strings.Cut(refusal.Error(), "\n")
		return fault.Conflict.Errorf("it cannot be changed in place, and replacing it could lose data; "+
			"to allow that, annotate it %s: \"true\" (%s)", ReplaceAnnotation, firstLine)
	}
	return nil
}

// checkAsNew is a dry run of a create, so that nothing is deleted for a replacement that would be refused.
func (a *Applier) checkAsNew(ctx context.Context, object Object) error {
	objects, err := collection(ctx, a.client.DryRun(), object.Ref)
	if err != nil {
		return err
	}
	_, err = objects.Strict().Create(ctx, object.body)
	// The old object's name, and its share of a quota, will be free by then.
	if apierrors.IsAlreadyExists(err) || (apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")) {
		return nil
	}
	return err
}

func (a *Applier) replace(ctx context.Context, object Object, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if err := a.Delete(ctx, live); err != nil {
		return nil, err
	}
	remaining, err := a.Get(ctx, object.Ref)
	if err != nil {
		return nil, err
	}
	if remaining != nil {
		return nil, ErrTerminating
	}
	return a.write(ctx, a.client, object, nil)
}

// mayHoldData is true of all but the kinds that their manifest is known to restore in full.
func mayHoldData(t Type) bool {
	switch t.GroupKind().String() {
	case "ConfigMap", "Secret", "Service", "Pod", "ReplicationController", "LimitRange", "ResourceQuota",
		"Deployment.apps", "DaemonSet.apps", "ReplicaSet.apps", "Job.batch", "CronJob.batch",
		"RoleBinding.rbac.authorization.k8s.io", "ClusterRoleBinding.rbac.authorization.k8s.io":
		return false
	}
	return true
}
