package apply

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"
)

// parallelWrites keeps one environment from taking all of its account's seats in the apiserver.
const parallelWrites = 16

// A Stage orders writes by kind, so that what an object refers to is there
// before it. It says nothing of readiness.
type Stage int

// The stages, in order.
const (
	// Definitions are namespaces and CRDs.
	Definitions Stage = iota
	// Foundations are what pods mount, run as, or are bounded by.
	Foundations
	// Bindings need their Role to exist.
	Bindings
	// Workloads are everything else.
	Workloads
	// Webhooks come last, since they may judge the rest.
	Webhooks
)

// StageOf gives the stage in which a kind is written.
func StageOf(t Type) Stage {
	switch t.GroupKind().String() {
	case "Namespace", "CustomResourceDefinition.apiextensions.k8s.io":
		return Definitions
	case "ResourceQuota", "LimitRange", "NetworkPolicy.networking.k8s.io", "PriorityClass.scheduling.k8s.io",
		"ServiceAccount", "Role.rbac.authorization.k8s.io", "ClusterRole.rbac.authorization.k8s.io",
		"ConfigMap", "Secret", "StorageClass.storage.k8s.io":
		return Foundations
	// Services and claims come after the quota that counts them, and before the pods that use them.
	case "RoleBinding.rbac.authorization.k8s.io", "ClusterRoleBinding.rbac.authorization.k8s.io",
		"Service", "PersistentVolume", "PersistentVolumeClaim":
		return Bindings
	case "MutatingWebhookConfiguration.admissionregistration.k8s.io", "ValidatingWebhookConfiguration.admissionregistration.k8s.io":
		return Webhooks
	}
	return Workloads
}

// Stages groups items by the stage of their kind, in order, leaving out empty stages.
func Stages[T any](items []T, typeOf func(T) Type) [][]T {
	var byStage [Webhooks + 1][]T
	for _, item := range items {
		stage := StageOf(typeOf(item))
		byStage[stage] = append(byStage[stage], item)
	}
	var stages [][]T
	for _, stage := range byStage {
		if len(stage) > 0 {
			stages = append(stages, stage)
		}
	}
	return stages
}

// Each runs do on every item, in parallel, and joins the errors in the items' order.
func Each[T any](items []T, do func(int, T) error) error {
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	failures := make([]error, len(items))
	for index, item := range items {
		group.Go(func() error {
			failures[index] = do(index, item)
			return nil
		})
	}
	_ = group.Wait() // the errors are in failures
	return errors.Join(failures...)
}

// ApplyAll writes objects stage by stage and stops after a stage that fails.
// It is for callers that keep no seals; the results are those that succeeded.
func (a *Applier) ApplyAll(ctx context.Context, objects []Object) ([]Applied, error) {
	var results []Applied
	for _, stage := range Stages(objects, func(object Object) Type { return object.Type }) {
		written := make([]Applied, len(stage))
		err := Each(stage, func(index int, object Object) error {
			live, err := a.Get(ctx, object.Ref)
			if err == nil {
				written[index], err = a.Apply(ctx, object, live, Options{})
			}
			return err
		})
		for _, result := range written {
			if result.Live != nil {
				results = append(results, result)
			}
		}
		if err != nil {
			return results, err
		}
	}
	return results, nil
}
