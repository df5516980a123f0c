package wire

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/infra"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/admission/webhook/rotation"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/kubeclient"
)

// registration reaches the webhook configurations of an installed gateway.
func (a *Admission) registration(ctx context.Context) (webhook.Registration, error) {
	home, err := a.connections.home(ctx)
	if err == nil && !home.found {
		err = fault.Invalid.Errorf("upkeep.certificate and upkeep.rules need a cluster")
	}
	return webhook.Registration{Client: home.client, Module: a.process.Config.Name}, err
}

// certificateWorker issues and rotates the gateway's certificate, and has the apiserver trust it.
func (a *Admission) certificateWorker(ctx context.Context) (worker, error) {
	p := a.process
	if p.Config.TLS.Cert != "" || p.Mode == Lambda {
		return worker{}, fault.Invalid.Errorf("upkeep.certificate goes neither with tls.cert nor with Lambda")
	}
	webhooks, err := a.registration(ctx)
	if err != nil {
		return worker{}, err
	}

	name, settings := p.Config.Name, p.Config.Upkeep
	rotator := rotation.New(rotation.Options{
		Secrets:    kubeclient.For[*corev1.Secret](webhooks.Client, kubeclient.Secrets).In(name.StoreNamespace()),
		SecretName: infra.AuthoritySecret(name), Trust: webhooks, Hosts: []string{infra.ServiceHost(name)},
		AuthorityLifetime: settings.AuthorityLifetime.Duration, LeafLifetime: settings.LeafLifetime.Duration,
		Overlap: settings.Overlap.Duration, Log: p.Log, Now: p.Now,
	})
	addGauge(p.Metrics, "postern_certificate_expiry_timestamp_seconds", "When the serving certificate expires.", func() float64 {
		serving, err := rotator.Certificate(nil)
		if err != nil {
			return 0
		}
		return float64(serving.Leaf.NotAfter.Unix())
	})
	// Until the first certificate, probes fail at the handshake, so the check need not bear on readiness.
	return worker{run: rotator.Run, certificate: rotator.Certificate, health: advisory("certificate", rotator.Err)}, nil
}

func (a *Admission) newFollower(ctx context.Context, evaluator *admission.Evaluator) (*webhook.Follower, error) {
	webhooks, err := a.registration(ctx)
	p := a.process
	return &webhook.Follower{
		Registration: webhooks, Update: p.Config.Upkeep.Rules == "update", Insistent: p.Config.ReadsCluster(), Log: p.Log, Now: p.Now,
		Wanted: func(ctx context.Context) webhook.Rules { return webhook.RulesFor(evaluator.Bindings(ctx), p.serves) },
	}, err
}

// rulesWorker compares the webhooks' rules with what the policies cover, and updates them if it may.
func (a *Admission) rulesWorker(ctx context.Context) (worker, error) {
	follower, err := a.follower(ctx)
	if err != nil {
		return worker{}, err
	}

	p := a.process
	const help = "1 while the policies cover requests that the apiserver does not send."
	addGauge(p.Metrics, "postern_webhook_rules_behind", help, func() float64 {
		if follower.Behind() {
			return 1
		}
		return 0
	})
	return worker{run: follower.Run, afterInvoke: follower.Sync, health: advisory("webhook rules", follower.Err)}, nil
}

func addGauge(metrics prometheus.Registerer, name, help string, read func() float64) {
	promauto.With(metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, read)
}
