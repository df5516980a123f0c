package webhook

import (
	"context"
	"crypto/rand"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/kubeclient"
)

const probeLabel = "postern.dev/probe"

// A Probe names a Lease that is only ever created in a dry run, to see how admission answers.
//
// The apiserver begins to use a webhook or a policy a little after it is written, and does not say when.
// Once it refuses a probe that only the new one matches, it has begun.
type Probe string

// NewProbe makes a probe with a random name.
func NewProbe() Probe { return Probe("probe-" + strings.ToLower(rand.Text()[:10])) }

// WebhookName is the name of the probe's webhook, which the apiserver quotes when that refuses or fails.
func (p Probe) WebhookName() string { return string(p) + ".postern.dev" }

// Webhook gives a webhook that fails closed, and that only this probe matches.
func (p Probe) Webhook(target admissionv1.WebhookClientConfig) admissionv1.ValidatingWebhook {
	return admissionv1.ValidatingWebhook{
		Name: p.WebhookName(), ClientConfig: target,
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule:       admissionv1.Rule{APIGroups: []string{coordinationv1.GroupName}, APIVersions: []string{"v1"}, Resources: []string{"leases"}},
		}},
		ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{probeLabel: string(p)}},
		FailurePolicy:  new(admissionv1.Fail), SideEffects: new(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
	}
}

// Send makes the dry run, and returns the apiserver's refusal if there is one.
func (p Probe) Send(ctx context.Context, client *kubeclient.Client, namespace string) error {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: string(p), Labels: map[string]string{probeLabel: string(p)}}}
	_, err := kubeclient.For[*coordinationv1.Lease](client.DryRun(), kubeclient.Leases).In(namespace).Create(ctx, lease)
	return err
}
