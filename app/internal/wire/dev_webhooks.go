package wire

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/kubeclient"
)

const (
	devRulesInterval = 500 * time.Millisecond
	devRemoveTimeout = 10 * time.Second
)

// devWebhooks keeps the webhooks of `postern dev` in step with the bindings.
type devWebhooks struct {
	process        *Process
	base           webhook.External // all but the rules
	namespacedOnly bool

	client    *kubeclient.Client
	evaluator *admission.Evaluator
}

func newDevWebhooks(ctx context.Context, r *Runtime, options DevOptions, url string) (hooks *devWebhooks, err error) {
	settings := r.Process.Config
	// On someone's own cluster the webhooks fail open, so that a dev that was killed blocks nothing.
	base := webhook.External{Name: string(settings.Name) + "-dev", Module: settings.Name, URL: url, FailurePolicy: admissionv1.Ignore}
	if options.Sandbox {
		base.FailurePolicy = admissionv1.Fail
	}
	base.NamespaceSelector, base.MatchConditions = webhook.Exemptions(settings.Name, r.Operators.ignoredNamespaces(), settings.CoverKubeSystem)
	if len(options.Namespaces) > 0 {
		base.NamespaceSelector.MatchExpressions = append(base.NamespaceSelector.MatchExpressions,
			metav1.LabelSelectorRequirement{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: options.Namespaces})
	}
	if !options.Public {
		if base.CABundle, err = os.ReadFile(settings.TLS.Cert); err != nil {
			return nil, fault.Invalid.Wrap(err)
		}
	}
	if base.Secret, err = r.Process.firstSecret(ctx, settings.WebhookSecret); err != nil {
		return nil, fmt.Errorf("webhookSecret: %w", err)
	}
	return &devWebhooks{process: r.Process, base: base, namespacedOnly: len(options.Namespaces) > 0}, nil
}

// connect reaches the cluster, and installs the definitions that the capabilities declare.
func (d *devWebhooks) connect(ctx context.Context, r *Runtime) (err error) {
	if d.client, err = r.Connections.Kube(ctx); err != nil {
		return err
	}
	if _, err := d.client.Version(ctx); err != nil {
		return fmt.Errorf("%w\nFor a cluster on this machine, add --sandbox.", err)
	}
	declared, err := r.Operators.declared(ctx)
	if err != nil {
		return err
	}
	if err := declared.InstallCRDs(ctx, d.client); err != nil {
		return err
	}
	d.evaluator, err = r.Admission.Evaluator(ctx)
	return err
}

// run registers the webhooks, calls ready, follows reloads until ctx ends, and removes them.
func (d *devWebhooks) run(ctx context.Context, ready func() error) (err error) {
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), devRemoveTimeout)
		defer cancel()
		if failure := d.base.Remove(ctx, d.client); failure != nil {
			err = errors.Join(err, fmt.Errorf("the webhook configurations named %s may be left: %w", d.base.Name, failure))
		}
	}()
	registered := d.wanted(ctx)
	if err := registered.Apply(ctx, d.client); err != nil {
		return err
	}
	if err := ready(); err != nil {
		return err
	}

	_ = wait.PollUntilContextCancel(ctx, devRulesInterval, false, func(ctx context.Context) (bool, error) { // only the end of ctx stops it
		wanted := d.wanted(ctx)
		if reflect.DeepEqual(wanted, registered) {
			return false, nil
		}
		if err := wanted.Apply(ctx, d.client); err == nil {
			registered = wanted
			d.process.Log.InfoContext(ctx, "webhook rules updated")
		} else if ctx.Err() == nil {
			d.process.Log.WarnContext(ctx, "cannot update the webhook rules, retrying", "error", err)
		}
		return false, nil
	})
	return nil
}

func (d *devWebhooks) wanted(ctx context.Context) webhook.External {
	rules := webhook.RulesFor(d.evaluator.Bindings(ctx), d.process.serves)
	wanted := d.base
	wanted.Mutate, wanted.Validate = rules.Mutate, rules.Validate
	if d.namespacedOnly { // a namespace selector alone would let cluster-scoped objects through to the webhook
		for _, rules := range [][]admissionv1.RuleWithOperations{wanted.Mutate, wanted.Validate} {
			for i := range rules {
				rules[i].Scope = new(admissionv1.NamespacedScope)
			}
		}
	}
	return wanted
}
