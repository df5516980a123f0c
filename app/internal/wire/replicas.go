package wire

import (
	"context"
	"crypto/tls"
	"net"

	"postern.dev/postern/functions/console"
	"postern.dev/postern/functions/monitor"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/fault"
)

func (a *Admission) directory(ctx context.Context) (monitor.Directory, error) {
	client, err := a.connections.Kube(ctx)
	return monitor.Directory{Client: client, Module: a.process.Config.Name, Now: a.process.Now}, err
}

// advertiseWorker tells a console in another process where to ask for this one's decisions.
func (a *Admission) advertiseWorker(ctx context.Context) (worker, error) {
	p := a.process
	if p.Config.TLS.Cert == "" && !p.Config.Upkeep.Certificate {
		return worker{}, fault.Invalid.Errorf("advertiseAddress needs tls.cert or upkeep.certificate")
	}
	directory, err := a.directory(ctx)
	advertise := func(ctx context.Context, listening net.Addr, served *tls.Config) {
		_, port, _ := net.SplitHostPort(listening.String()) // a TCP address has one
		certificate := func() (*tls.Certificate, error) { return served.GetCertificate(nil) }
		directory.Advertise(ctx, net.JoinHostPort(p.Config.AdvertiseAddress, port), certificate, p.Log)
	}
	return worker{whileListening: advertise}, err
}

// decisions gives the console those of all replicas if it has their token, and else this process's.
func (a *Admission) decisions() builder[console.Decisions] {
	p := a.process
	if p.Config.MonitorToken.IsZero() {
		return from(a.Evaluator, func(evaluator *admission.Evaluator) console.Decisions { return monitor.Local{Evaluator: evaluator} })
	}
	token := func(ctx context.Context) (string, error) { return p.Secrets.Value(ctx, p.Config.MonitorToken) }
	return from(a.directory, func(directory monitor.Directory) console.Decisions {
		return monitor.Replicas{Directory: directory, Token: token}
	})
}
