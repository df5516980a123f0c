package installer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/infra"
	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/kubeclient"
)

// Options tune one install.
type Options struct {
	// RotateSecrets makes new tokens and a new webhook secret. The previous ones work until the next rotation.
	RotateSecrets bool
	// Secrets reads the credentials that this machine has, to copy them into the cluster.
	Secrets *secret.Resolver
}

// Install makes the cluster match a spec, whether or not it holds an earlier install.
//
// The webhooks come last, and only once the apiserver has been seen to get an
// answer through them. So an install that fails registers none.
func (in Installer) Install(ctx context.Context, spec *infra.Spec, options Options) (Report, error) {
	report := Report{Objects: []ObjectChange{}}
	installed, err := in.inventory(ctx, removalOrder...)
	if err != nil {
		return report, err
	}
	if err := in.checkUpgrade(ctx, spec, installed); err != nil {
		return report, err
	}
	wanted, err := in.render(ctx, spec, options, &report)
	if err != nil {
		return report, err
	}
	if wanted, err = in.checkConflicts(ctx, wanted); err != nil {
		return report, err
	}
	err = in.converge(ctx, installed, wanted, &report)
	return report, err
}

// converge writes the wanted objects, and prunes the other installed ones.
func (in Installer) converge(ctx context.Context, installed, wanted []*unstructured.Unstructured, report *Report) error {
	stale := slices.DeleteFunc(installed, func(old *unstructured.Unstructured) bool {
		return slices.ContainsFunc(wanted, func(object *unstructured.Unstructured) bool { return apply.RefOf(object) == apply.RefOf(old) })
	})
	staleWebhooks, staleRest := partition(stale, isWebhook)
	webhooks, rest := partition(wanted, isWebhook)

	w := &writer{installer: in, report: report}
	for _, step := range []func() error{
		func() error { return in.remove(ctx, staleWebhooks, apply.Pruned, report) },
		func() error { return w.writeAll(ctx, rest) },
		func() error { return in.awaitRollouts(ctx, ofType(rest, deploymentType)) },
		func() error { return in.awaitAnswer(ctx, webhooks) },
		func() error { return w.writeAll(ctx, webhooks) },
		func() error { return w.writeBlocked(ctx) },
		func() error { return in.remove(ctx, staleRest, apply.Pruned, report) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (in Installer) render(ctx context.Context, spec *infra.Spec, options Options, report *Report) ([]*unstructured.Unstructured, error) {
	report.Notes = slices.Concat(spec.Bundled.Notes, spec.FinalizerNotes())
	rotates := options.RotateSecrets
	if rotates {
		var err error
		if rotates, err = in.mayRotate(ctx, report); err != nil {
			return nil, err
		}
	}
	manifests, err := spec.Render(func(ref apply.Ref) (*unstructured.Unstructured, error) {
		live, err := in.applier().Get(ctx, ref)
		if live != nil && rotates && ref.Type == secretType {
			rotate(live)
		}
		return live, err
	})
	if err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	for _, name := range spec.UsersNamespaces { // made if missing, with no label, and so never changed or removed
		objects = append(objects, objectAt(apply.Ref{Type: namespaceType, Name: name}))
	}
	for _, manifest := range manifests {
		objects = append(objects, manifest.Objects...)
	}
	credentials, err := in.credentials(ctx, spec.Bundled.SecretCredentials(true), options.Secrets, report)
	if credentials != nil {
		isDeployment := func(object *unstructured.Unstructured) bool { return apply.RefOf(object).Type == deploymentType }
		objects = slices.Insert(objects, slices.IndexFunc(objects, isDeployment), credentials)
	}
	return objects, err
}

// checkConflicts finds, before anything is written, what stands in the way. It drops the user's namespaces that exist.
func (in Installer) checkConflicts(ctx context.Context, wanted []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	var needed []*unstructured.Unstructured
	var problems []error
	for _, object := range wanted {
		ref := apply.RefOf(object)
		if _, err := in.collection(ctx, ref.Type); kubeclient.IsUnknownKind(err) {
			return nil, fault.Conflict.Errorf("%s: %w", ref, err)
		}
		live, err := in.applier().Get(ctx, ref)
		switch {
		case err != nil:
			return nil, err
		case live != nil && isUsersNamespace(object):
			continue
		case live != nil && !in.Module.Owns(live):
			problems = append(problems, fmt.Errorf(
				"%s already exists, and Postern does not adopt objects; to hand it over, label it %s", ref, in.Module.Selector()))
		}
		needed = append(needed, object)
	}
	return needed, fault.Conflict.Wrap(errors.Join(problems...))
}

// isUsersNamespace is true of a namespace that is the user's, such as a runner's.
func isUsersNamespace(object *unstructured.Unstructured) bool { return len(object.GetLabels()) == 0 }

// A writer writes objects in order. It puts off those that an earlier install's broken webhooks refuse,
// since writing the rest may mend the webhooks.
type writer struct {
	installer Installer
	report    *Report
	blocked   []*unstructured.Unstructured
}

func (w *writer) writeAll(ctx context.Context, objects []*unstructured.Unstructured) error {
	for _, object := range objects {
		err := w.installer.write(ctx, object, w.report)
		if mentions(err, "failed calling webhook") && mentions(err, ".postern.dev") {
			w.blocked = append(w.blocked, object)
		} else if err != nil {
			return withoutSecret(err)
		}
	}
	return nil
}

func (w *writer) writeBlocked(ctx context.Context) error {
	for _, object := range w.blocked {
		write := func(ctx context.Context) error { return withoutSecret(w.installer.write(ctx, object, w.report)) }
		if err := w.installer.await(ctx, "the webhooks to answer again", write); err != nil {
			return err
		}
	}
	return nil
}

func (in Installer) write(ctx context.Context, object *unstructured.Unstructured, report *Report) error {
	ref := apply.RefOf(object)
	if isUsersNamespace(object) {
		if _, err := kubeclient.For[*unstructured.Unstructured](in.Client, kubeclient.Namespaces).Create(ctx, object); err != nil {
			return fmt.Errorf("%s: %w", ref, err)
		}
		report.add(ref, apply.Created)
		return nil
	}

	live, err := in.applier().Get(ctx, ref)
	if err != nil {
		return err
	}
	result, err := in.applier().Apply(ctx, in.owner().Prepare(object.Object), live, apply.Options{})
	if err != nil {
		return err
	}
	report.add(ref, result.Action)
	if ref.Type == policyBindingType {
		return in.awaitConfinement(ctx)
	}
	return nil
}

func ofType(objects []*unstructured.Unstructured, wanted apply.Type) []*unstructured.Unstructured {
	picked, _ := partition(objects, func(t apply.Type) bool { return t == wanted })
	return picked
}

func partition(objects []*unstructured.Unstructured, picks func(apply.Type) bool) (picked, rest []*unstructured.Unstructured) {
	for _, object := range objects {
		if picks(apply.RefOf(object).Type) {
			picked = append(picked, object)
		} else {
			rest = append(rest, object)
		}
	}
	return picked, rest
}
