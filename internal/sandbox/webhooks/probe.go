package webhooks

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/kubeclient"
)

const (
	probeLabel   = "postern.dev/probe"
	probeTimeout = time.Minute
)

// A probe is one more webhook in a configuration, which only a Lease with its label matches and
// which calls a path that the gateway does not serve. The apiserver takes a configuration up a
// little after it is written. Once a dry run of that Lease is refused in the probe's name it has,
// and the refusal tells whether it reached the gateway.
type probe string

func newProbe() probe { return probe("probe-" + strings.ToLower(rand.Text()[:10])) }

func (p probe) webhook(target admissionv1.WebhookClientConfig) admissionv1.ValidatingWebhook {
	return admissionv1.ValidatingWebhook{
		Name: string(p) + ".postern.dev", ClientConfig: target,
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule:       admissionv1.Rule{APIGroups: []string{coordinationv1.GroupName}, APIVersions: []string{"v1"}, Resources: []string{"leases"}},
		}},
		ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{probeLabel: string(p)}},
		FailurePolicy:  new(admissionv1.Fail), SideEffects: new(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
	}
}

func (p probe) await(ctx context.Context, client *kubeclient.Client) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	leases := kubeclient.For[*coordinationv1.Lease](client.DryRun(), kubeclient.Leases).In(metav1.NamespaceDefault)
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "postern-probe", Labels: map[string]string{probeLabel: string(p)}}}
	for {
		_, err := leases.Create(ctx, lease)
		if err != nil && strings.Contains(err.Error(), string(p)) {
			// Only a failure to connect quotes the request.
			if _, cause, failed := strings.Cut(err.Error(), `Post "`); failed {
				return fault.Unavailable.Errorf(`the cluster cannot reach the gateway: Post "%s`, cause)
			}
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			if err == nil {
				err = context.Cause(ctx)
			}
			return fmt.Errorf("wait for the apiserver to take up the webhooks: %w", err)
		}
	}
}
