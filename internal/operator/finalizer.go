package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/internal/operator/reconcile"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
)

func finalizes(b binding.Binding) bool { return b.Action == binding.Finalize }

// Finalizes reports whether any capability has a finalizer.
func (m *Module) Finalizes() bool {
	return slices.ContainsFunc(m.capabilities, func(c *spec) bool { return slices.ContainsFunc(c.bindings, finalizes) })
}

// checkFinalizedVersion refuses a second version of a kind, since all of its Finalize callbacks are given the same object.
func (c *spec) checkFinalizedVersion(resource kubeclient.Resource) error {
	for _, b := range c.bindings {
		other := b.Source.Resource
		if finalizes(b) && other.Group == resource.Group && other.Kind == resource.Kind && other.Version != resource.Version {
			return fmt.Errorf("%s is finalized as %s already, and a kind's Finalize bindings must use one version", other.Kind, other.Version)
		}
	}
	return nil
}

func (c *spec) checkFormerFinalizers() (problems []error) {
	for _, name := range c.declared.FormerFinalizers {
		if name == c.owner || len(validation.IsQualifiedName(name)) > 0 {
			problems = append(problems, fmt.Errorf("ReplacesFinalizer: %q is not the name of another finalizer", name))
		}
	}
	if len(c.declared.FormerFinalizers) > 0 && !slices.ContainsFunc(c.declared.Bindings, finalizes) {
		problems = append(problems, errors.New("ReplacesFinalizer needs a binding with Finalize"))
	}
	return problems
}

// finalizerPolicies add the finalizers at admission, so that no object is stored, however briefly, without its own.
func (o *Operator) finalizerPolicies() (all []*policies.Policy) {
	for _, h := range o.Reconciler().Handlers {
		if h.Action == binding.Finalize && h.Resource.Group != admissionv1.GroupName { // no webhook is asked about that group
			all = append(all, finalizerPolicy(h))
		}
	}
	return all
}

func finalizerPolicy(h *reconcile.Handler) *policies.Policy {
	rule := h.Rule
	rule.Operations, rule.Subresources = []string{match.Create, match.Update}, []string{""}
	return &policies.Policy{
		// It is not the capability's own name, so that an exception to the capability does not cover it.
		Name:   h.Owner,
		Rules:  match.Rules{rule},
		Action: policies.Deny,
		// The watcher adds a finalizer that is missing, so this is no reason for the webhook to fail closed.
		OnError: policies.IgnoreError,
		Skip: func(_ policies.Phase, request *policies.Request) string {
			switch {
			case request.Point != policies.AtAdmission, request.Others != nil:
				return "a check"
			case request.OldObject != nil && request.OldObject.Deleting:
				return "deleting"
			}
			return ""
		},
		Mutator: policies.ProgramFunc(func(ctx context.Context, request *policies.Request) (policies.Result, error) {
			object := &unstructured.Unstructured{Object: request.Copy("object")}
			wanted := h.WantedFinalizers(ctx, object)
			if slices.Equal(wanted, object.GetFinalizers()) {
				return policies.Result{}, nil
			}
			object.SetFinalizers(wanted)
			return policies.Result{Object: object.Object}, nil
		}),
	}
}
