package installer

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"postern.dev/postern/infra"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/kubeclient"
)

const (
	probeLabel     = "postern.dev/probe"
	failedCall     = "failed calling webhook"
	cleanupTimeout = 10 * time.Second
)

var errNotInEffect = errors.New("the apiserver has not taken it up")

// probe makes a dry run of a Lease in the system namespace, which few others' policies look at.
func (in Installer) probe(ctx context.Context, name string) error {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{probeLabel: name}}}
	_, err := kubeclient.For[*coordinationv1.Lease](in.Client.DryRun(), kubeclient.Leases).In(in.Module.SystemNamespace()).Create(ctx, lease)
	return err
}

// awaitRefusal waits until the probe is refused in words that hold the mark.
func (in Installer) awaitRefusal(ctx context.Context, what, probe, mark string) error {
	return in.await(ctx, what, func(ctx context.Context) error {
		err := in.probe(ctx, probe)
		if err != nil && strings.Contains(err.Error(), mark) {
			return nil
		}
		return cmp.Or(withoutSecret(err), errNotInEffect)
	})
}

// awaitConfinement waits until the policy is enforced, which is a moment after it is written.
func (in Installer) awaitConfinement(ctx context.Context) error {
	return in.awaitRefusal(ctx, "the policy that confines the provisioner", infra.ConfinementProbe(in.Module), "the provisioner may write only")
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
	id := "probe-" + strings.ToLower(rand.Text()[:10])
	answering, failing := id+"-answering", id+"-failing"
	trial, err := trialOf(configurations[0], answering, failing)
	if err != nil {
		return err
	}
	trial.SetName(string(in.Module) + "-" + id)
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

	if err := in.awaitRefusal(ctx, "a trial webhook", failing, failing+".postern.dev"); err != nil {
		return err
	}
	return in.await(ctx, "the apiserver to get an answer from admission", func(ctx context.Context) error {
		err := in.probe(ctx, answering)
		if err != nil && strings.Contains(err.Error(), "denied the request") { // an answer all the same
			return nil
		}
		return withoutSecret(err)
	})
}

func trialOf(configuration *unstructured.Unstructured, answering, failing string) (*unstructured.Unstructured, error) {
	var trial admissionv1.ValidatingWebhookConfiguration // it has the fields that the two kinds share
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(configuration.Object, &trial); err != nil {
		return nil, err
	}
	target := trial.Webhooks[0].ClientConfig
	nowhere := admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: metav1.NamespaceDefault, Name: failing}}
	trial.Webhooks = []admissionv1.ValidatingWebhook{probeWebhook(answering, target), probeWebhook(failing, nowhere)}
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&trial)
	return &unstructured.Unstructured{Object: object}, err
}

func probeWebhook(name string, target admissionv1.WebhookClientConfig) admissionv1.ValidatingWebhook {
	return admissionv1.ValidatingWebhook{
		Name: name + ".postern.dev", ClientConfig: target,
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule:       admissionv1.Rule{APIGroups: []string{coordinationv1.GroupName}, APIVersions: []string{"v1"}, Resources: []string{"leases"}},
		}},
		ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{probeLabel: name}},
		FailurePolicy:  new(admissionv1.Fail), SideEffects: new(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
	}
}
