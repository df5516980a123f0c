package installer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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

// An installation is one run of Install.
type installation struct {
	Installer
	report Report
	// blocked are the objects that the install's own webhooks refused for being down.
	blocked []*unstructured.Unstructured
}

// Install makes the cluster match a spec, whether or not it holds an earlier install.
//
// The webhooks come last, and only once the apiserver has been seen to get an
// answer through them. So an install that fails registers none.
func (in Installer) Install(ctx context.Context, spec *infra.Spec, options Options) (Report, error) {
	run := &installation{Installer: in, report: Report{Objects: []ObjectChange{}}}
	err := run.install(ctx, spec, options)
	return run.report, err
}

func (in *installation) install(ctx context.Context, spec *infra.Spec, options Options) error {
	stale, err := in.inventory(ctx, removalOrder...)
	if err != nil {
		return err
	}
	if err := in.checkUpgrade(ctx, spec, stale); err != nil {
		return err
	}
	wanted, err := in.render(ctx, spec, options)
	if err != nil {
		return err
	}
	if wanted, err = in.checkConflicts(ctx, wanted); err != nil {
		return err
	}
	stale = slices.DeleteFunc(stale, func(old *unstructured.Unstructured) bool {
		return slices.ContainsFunc(wanted, func(object *unstructured.Unstructured) bool { return apply.RefOf(object) == apply.RefOf(old) })
	})
	staleWebhooks, staleRest := partition(stale, isWebhook)
	webhooks, rest := partition(wanted, isWebhook)

	for _, step := range []func() error{
		func() error { return in.remove(ctx, staleWebhooks, apply.Pruned, &in.report) },
		func() error { return in.writeAll(ctx, rest) },
		func() error { return in.awaitRollouts(ctx, ofType(rest, deploymentType)) },
		func() error { return in.awaitAnswer(ctx, webhooks) },
		func() error { return in.writeAll(ctx, webhooks) },
		func() error { return in.writeBlocked(ctx) },
		func() error { return in.remove(ctx, staleRest, apply.Pruned, &in.report) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (in *installation) render(ctx context.Context, spec *infra.Spec, options Options) ([]*unstructured.Unstructured, error) {
	in.report.Notes = slices.Clone(spec.Bundled.Notes)
	manifests, err := spec.Render(func(ref apply.Ref) (*unstructured.Unstructured, error) {
		live, err := in.applier().Get(ctx, ref)
		if live != nil && options.RotateSecrets && ref.Type == secretType {
			err = in.rotate(ctx, live)
		}
		return live, err
	})
	if err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	for _, manifest := range manifests {
		objects = append(objects, manifest.Objects...)
	}
	credentials, err := in.credentials(ctx, spec.Bundled.SecretCredentials(true), options.Secrets)
	if credentials != nil {
		isDeployment := func(object *unstructured.Unstructured) bool { return apply.RefOf(object).Type == deploymentType }
		objects = slices.Insert(objects, slices.IndexFunc(objects, isDeployment), credentials)
	}
	return objects, err
}

// checkConflicts finds, before anything is written, what stands in the way. It drops the user's namespaces that exist.
func (in *installation) checkConflicts(ctx context.Context, wanted []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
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

// writeAll puts off the objects that an earlier install's broken webhooks refuse, since writing the rest may mend those.
func (in *installation) writeAll(ctx context.Context, objects []*unstructured.Unstructured) error {
	for _, object := range objects {
		err := in.write(ctx, object)
		if err != nil && strings.Contains(err.Error(), "failed calling webhook") && strings.Contains(err.Error(), ".postern.dev") {
			in.blocked = append(in.blocked, object)
		} else if err != nil {
			return withoutSecret(err)
		}
	}
	return nil
}

func (in *installation) writeBlocked(ctx context.Context) error {
	for _, object := range in.blocked {
		write := func(ctx context.Context) error { return withoutSecret(in.write(ctx, object)) }
		if err := in.await(ctx, "the webhooks to answer again", write); err != nil {
			return err
		}
	}
	return nil
}

func (in *installation) write(ctx context.Context, object *unstructured.Unstructured) error {
	ref := apply.RefOf(object)
	if isUsersNamespace(object) {
		return in.createNamespace(ctx, object)
	}
	live, err := in.applier().Get(ctx, ref)
	if err != nil {
		return err
	}
	result, err := in.applier().Apply(ctx, in.owner().Prepare(object.Object), live, apply.Options{})
	if err != nil {
		return err
	}
	in.report.add(ref, result.Action)
	if ref.Type == policyBindingType {
		return in.awaitConfinement(ctx)
	}
	return nil
}

func (in *installation) createNamespace(ctx context.Context, object *unstructured.Unstructured) error {
	if _, err := kubeclient.For[*unstructured.Unstructured](in.Client, kubeclient.Namespaces).Create(ctx, object); err != nil {
		return fmt.Errorf("%s: %w", apply.RefOf(object), err)
	}
	in.report.add(apply.RefOf(object), apply.Created)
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
