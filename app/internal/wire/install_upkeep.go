package wire

import (
	"context"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/gateway"
	"postern.dev/postern/gateway/lambda/emf"
	"postern.dev/postern/infra"
	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/admission/webhook/rotation"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/kubeclient"
)

// addInstall adds what a gateway does because it is installed.
func (r *Runtime) addInstall(ctx context.Context, s *Service) error {
	if r.Mode == Command {
		return nil
	}
	if r.Config.Upkeep.Certificate {
		if err := r.keepCertificate(ctx, s); err != nil {
			return err
		}
	}
	if r.Config.Upkeep.Rules != "off" && s.Wants("mutate", "validate") {
		if err := r.followRules(ctx, s); err != nil {
			return err
		}
	}
	if r.Mode == Lambda {
		writer := emf.NewWriter(os.Stdout, r.Metrics, string(r.Config.Name))
		s.AfterInvoke = append(s.AfterInvoke, func(ctx context.Context) {
			if err := writer.Flush(r.Now()); err != nil {
				r.Log.WarnContext(ctx, "cannot write the metrics", "error", err)
			}
		})
	}
	return nil
}

func (r *Runtime) registration(ctx context.Context) (webhook.Registration, error) {
	client, err := r.Kube(ctx)
	if err == nil && !r.HasCluster(ctx) {
		err = fault.Invalid.Errorf("upkeep.certificate and upkeep.rules need a cluster")
	}
	return webhook.Registration{Client: client, Module: r.Config.Name}, err
}

func (r *Runtime) keepCertificate(ctx context.Context, s *Service) error {
	if r.Config.TLS.Cert != "" || r.Mode == Lambda {
		return fault.Invalid.Errorf("upkeep.certificate goes neither with tls.cert nor with Lambda")
	}
	webhooks, err := r.registration(ctx)
	if err != nil {
		return err
	}
	name, settings := r.Config.Name, r.Config.Upkeep
	rotator := rotation.New(rotation.Options{
		Secrets:    kubeclient.For[*corev1.Secret](webhooks.Client, kubeclient.Secrets).In(name.SystemNamespace()),
		SecretName: infra.AuthoritySecret(name), Trust: webhooks, Hosts: []string{infra.ServiceHost(name)},
		AuthorityLifetime: settings.AuthorityLifetime.Duration, LeafLifetime: settings.LeafLifetime.Duration, Overlap: settings.Overlap.Duration,
		Log: r.Log, Now: r.Now,
	})
	// Until the first certificate, probes fail at the handshake, so this need not bear on readiness.
	s.Certificate = rotator.Certificate
	s.Checks = append(s.Checks, gateway.Check{Name: "certificate", Severity: gateway.Advisory, Run: func(context.Context) error { return rotator.Err() }})
	s.Loops = append(s.Loops, rotator.Run)
	r.gauge("postern_certificate_expiry_timestamp_seconds", "When the serving certificate expires.", func() float64 {
		if shown, err := rotator.Certificate(nil); err == nil {
			return float64(shown.Leaf.NotAfter.Unix())
		}
		return 0
	})
	return nil
}

func (r *Runtime) followRules(ctx context.Context, s *Service) error {
	webhooks, err := r.registration(ctx)
	if err != nil {
		return err
	}
	evaluator, err := r.Evaluator(ctx)
	if err != nil {
		return err
	}
	follower := &webhook.Follower{Registration: webhooks, Update: r.Config.Upkeep.Rules == "update", Log: r.Log, Now: r.Now}
	follower.Wanted = func(ctx context.Context) webhook.Rules {
		return webhook.RulesFor(evaluator.Bindings(ctx), s.Wants)
	}
	s.Loops = append(s.Loops, follower.Run)
	s.AfterInvoke = append(s.AfterInvoke, follower.Sync)
	s.Checks = append(s.Checks, gateway.Check{Name: "webhook rules", Severity: gateway.Advisory, Run: func(context.Context) error { return follower.Err() }})
	r.gauge("postern_webhook_rules_behind", "1 while the policies cover requests that the apiserver does not send.", func() float64 {
		if follower.Behind() {
			return 1
		}
		return 0
	})
	return nil
}

func (r *Runtime) gauge(name, help string, read func() float64) {
	promauto.With(r.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, read)
}
