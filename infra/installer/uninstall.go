package installer

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/preview"
)

// Uninstall removes the install, webhooks first. What holds data stays, unless it is to be purged:
// the module's namespaces, with the records and the store, and the capabilities' definitions, with their objects.
func (in Installer) Uninstall(ctx context.Context, purge bool) (Report, error) {
	report := Report{Objects: []ObjectChange{}}
	installed, err := in.inventory(ctx, removalOrder...)
	if err != nil {
		return report, err
	}
	data, err := in.dataHolders(ctx)
	if err != nil {
		return report, err
	}
	environments, err := in.liveEnvironments(ctx)
	if err != nil {
		return report, err
	}
	if purge && len(environments) > 0 {
		return report, fault.Conflict.Errorf("purging would lose the records of live environments (%d, such as %s); tear them down first",
			len(environments), environments[0])
	}

	if err := in.remove(ctx, installed, deleted, &report); err != nil {
		return report, withoutSecret(err)
	}
	if purge {
		return report, withoutSecret(in.remove(ctx, data, deleted, &report))
	}
	for _, object := range data {
		report.add(apply.RefOf(object), kept)
	}
	if len(data) > 0 {
		report.Notes = append(report.Notes, "What holds data was kept, for the next install. To remove it too, add --purge.")
	}
	if len(environments) > 0 {
		report.Notes = append(report.Notes,
			fmt.Sprintf("Environments are still running (%d), and expire only when something calls tick.", len(environments)))
	}
	return report, nil
}

// liveEnvironments names the namespaces of the running environments. It reads both records and namespaces,
// because an environment in another cluster has no namespace here, and a record in a newer format cannot be read.
func (in Installer) liveEnvironments(ctx context.Context) (names []string, err error) {
	namespaces, err := in.list(ctx, namespaceType, in.Module.Selector()+","+preview.Label)
	if err != nil {
		return nil, err
	}
	for _, namespace := range namespaces {
		if namespace.GetDeletionTimestamp() == nil {
			names = append(names, namespace.GetName())
		}
	}
	recorded, err := preview.NewManager(preview.Options{Module: in.Module, Home: in.Client}).Recorded(ctx, preview.Query{Live: true})
	for _, e := range recorded {
		names = append(names, e.Namespace)
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), err
}

// dataHolders gives the CRDs and namespaces whose removal would delete data.
func (in Installer) dataHolders(ctx context.Context) ([]*unstructured.Unstructured, error) {
	definitions, err := in.inventory(ctx, definitionType)
	if err != nil {
		return nil, err
	}
	namespaces, err := in.list(ctx, namespaceType, in.Module.Selector())
	namespaces = slices.DeleteFunc(namespaces, func(namespace *unstructured.Unstructured) bool {
		return !slices.Contains(in.Module.OwnNamespaces(), namespace.GetName())
	})
	return append(definitions, namespaces...), err
}
