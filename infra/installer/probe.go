package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"postern.dev/postern/infra/internal/rbac"
	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/kubeclient"
)

const cleanupTimeout = 10 * time.Second

var errNotInEffect = errors.New("the apiserver has not taken it up")

func mentions(err error, text string) bool { return err != nil && strings.Contains(err.Error(), text) }

// send puts a probe in the system namespace, which few other policies look at.
func (in Installer) send(ctx context.Context, probe webhook.Probe) error {
	return probe.Send(ctx, in.Client, in.Module.SystemNamespace())
}

// awaitRefusal waits until the probe is refused with a message that holds the text.
func (in Installer) awaitRefusal(ctx context.Context, what string, probe webhook.Probe, text string) error {
	return in.await(ctx, what, func(ctx context.Context) error {
		err := in.send(ctx, probe)
		if mentions(err, text) {
			return nil
		}
		return cmp.Or(withoutSecret(err), errNotInEffect)
	})
}

// awaitConfinement waits until the policy that confines the provisioner is enforced, which is a moment after it is written.
func (in Installer) awaitConfinement(ctx context.Context) error {
	probe := rbac.ConfinementProbe(in.Module)
	return in.awaitRefusal(ctx, "the policy that confines the provisioner", probe, "the provisioner may write only")
}

// awaitAnswer proves the whole way from the apiserver to the gateway: network, certificate and secret.
//
// It registers a copy of the webhook that only a probe matches. An allowed
// probe looks just like a copy that is not in effect yet, so a second webhook
// beside it, which always fails, shows when it is.
func (in Installer) awaitAnswer(ctx context.Context, configurations []*unstructured.Unstructured) (err error) {
	if len(configurations) == 0 {
		return nil
	}
	answering, failing := webhook.NewProbe(), webhook.NewProbe()
	trial, err := trialOf(configurations[0], answering, failing)
	if err != nil {
		return err
	}
	trial.SetName(string(in.Module) + "-" + string(answering))
	collection, err := in.collection(ctx, apply.RefOf(trial).Type)
	if err == nil {
		_, err = collection.Create(ctx, trial)
	}
	if err != nil {
		return withoutSecret(fmt.Errorf("%s: %w", apply.RefOf(trial), err))
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		err = errors.Join(err, collection.Delete(ctx, trial.GetName(), kubeclient.DeleteOptions{}))
	}()

	if err := in.awaitRefusal(ctx, "a trial webhook", failing, failing.WebhookName()); err != nil {
		return err
	}
	return in.await(ctx, "the apiserver to get an answer from admission", func(ctx context.Context) error {
		err := in.send(ctx, answering)
		if mentions(err, "denied the request") { // an answer all the same
			return nil
		}
		return withoutSecret(err)
	})
}

func trialOf(configuration *unstructured.Unstructured, answering, failing webhook.Probe) (*unstructured.Unstructured, error) {
	var trial admissionv1.ValidatingWebhookConfiguration // it has the fields that the two kinds share
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(configuration.Object, &trial); err != nil {
		return nil, err
	}
	nowhere := &admissionv1.ServiceReference{Namespace: metav1.NamespaceDefault, Name: string(failing)}
	trial.Webhooks = []admissionv1.ValidatingWebhook{
		answering.Webhook(trial.Webhooks[0].ClientConfig), failing.Webhook(admissionv1.WebhookClientConfig{Service: nowhere}),
	}
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&trial)
	return &unstructured.Unstructured{Object: object}, err
}
