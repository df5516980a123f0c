package wire

import (
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/sandbox"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/loopback"
)

// DevOptions say which cluster `postern dev` works on, and how that reaches this machine.
type DevOptions struct {
	Sandbox bool
	// WriteToForges lets a sandbox report on pull requests, where it would overwrite what the real install says.
	WriteToForges bool
	// URL is the gateway's, as the apiserver sees it. Public means that a tunnel shows its own certificate there.
	URL    string
	Public bool
	// Namespaces, if there are any, are the only ones that are judged.
	Namespaces []string
	Progress   io.Writer
}

// A DevSession is what a person needs in order to use a running `postern dev`. It holds no secret.
type DevSession struct {
	Cluster     string            `json:"cluster"`
	Kubeconfig  string            `json:"kubeconfig,omitempty"`
	Gateway     string            `json:"gateway"`
	Environment map[string]string `json:"environment"`
}

// Dev is `postern dev`. It serves until ctx ends, with webhooks registered. It calls ready once they are in force.
func (r *Runtime) Dev(ctx context.Context, options DevOptions, ready func(DevSession) error) error {
	if options.Sandbox {
		confineToSandbox(ctx, r.Process, options.WriteToForges)
	}
	// What can fail at once comes before the sandbox, which may take minutes.
	// But reading the cluster's policies now would connect the process to the user's own cluster.
	if !r.Process.Config.ReadsCluster() {
		if _, err := r.Admission.policies(ctx); err != nil {
			return err
		}
	}
	listener, err := r.Process.Listen(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }() // after a start, the server has closed it already

	session := DevSession{Gateway: localURL(listener)}
	remote, err := url.Parse(cmp.Or(options.URL, session.Gateway))
	if err != nil || remote.Scheme != "https" || remote.Host == "" || remote.User != nil || remote.RawQuery != "" || remote.Fragment != "" {
		return fault.Invalid.Errorf("the gateway's URL must look like https://host:port")
	}
	// A tunnel's calls arrive on loopback too, so loopback alone is no guard once there is a URL.
	exposed := options.URL != "" || !isLoopback(listener)
	if session.Environment, err = addCredentials(r.Process, listener, remote.Hostname(), exposed); err != nil {
		return err
	}
	hooks, err := newDevWebhooks(ctx, r, options, strings.TrimRight(remote.String(), "/"))
	if err != nil {
		return err
	}

	if options.Sandbox {
		cluster, err := sandbox.Start(ctx, sandbox.Options{Progress: options.Progress, Log: r.Process.Log})
		if err != nil {
			return err
		}
		defer cluster.Close()
		r.Process.Config.Kubeconfig, r.Process.Config.Context = cluster.Kubeconfig, ""
		session.Kubeconfig = cluster.Kubeconfig
		session.Environment["KUBECONFIG"] = cluster.Kubeconfig
	}
	if err := hooks.connect(ctx, r); err != nil {
		return err
	}
	session.Cluster = hooks.client.Server()
	service, err := r.Service(ctx)
	if err != nil {
		return err
	}

	// The gateway outlives the webhooks, so that the apiserver never calls one that has gone.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return service.Serve(serving, listener) })
	group.Go(func() error {
		defer stopServing()
		return hooks.run(ctx, func() error { return ready(session) })
	})
	return group.Wait()
}

// confineToSandbox drops the settings that belong with the real cluster's records. Against the
// sandbox's empty ones, tick would take every environment in a named cluster for an orphan.
func confineToSandbox(ctx context.Context, p *Process, writeToForges bool) {
	settings := p.Config
	p.sandboxed, p.readOnlyForges = true, !writeToForges
	if len(settings.Forges) > 0 && p.readOnlyForges {
		p.Log.WarnContext(ctx, "only reading the forges: no comment, commit status or command without --write-to-forges")
	}
	if settings.Redis != "" {
		p.Log.WarnContext(ctx, "not using Redis: what it holds is about another cluster than this new one")
		settings.Redis = ""
	}
	if len(settings.Clusters) > 0 {
		p.Log.WarnContext(ctx, "not using the named clusters: every blueprint deploys to the sandbox")
		settings.Clusters = nil
		deployToDefaultCluster(settings)
	}
}

func deployToDefaultCluster(settings *config.Config) {
	settings.DefaultBlueprint.Cluster = ""
	for name, blueprint := range settings.Blueprints {
		blueprint.Cluster = ""
		settings.Blueprints[name] = blueprint
	}
}

// addCredentials makes the certificate and the secrets that the configuration lacks, in a folder that goes with the process.
// It returns the variables that point a client at the gateway.
func addCredentials(p *Process, listener net.Listener, remoteHost string, exposed bool) (map[string]string, error) {
	settings := p.Config
	if settings.TLS.ClientCA != "" {
		return nil, fault.Invalid.Errorf("dev cannot give the apiserver a client certificate; unset tls.clientCA")
	}
	dir, remove, err := child.TempDir("postern-dev-")
	if err != nil {
		return nil, err
	}
	p.onClose(func() error {
		remove()
		return nil
	})

	if settings.TLS.Cert == "" {
		listenHost, _, _ := net.SplitHostPort(listener.Addr().String())
		certificate, err := loopback.WriteCertificate(dir, "gateway", remoteHost, listenHost)
		if err != nil {
			return nil, err
		}
		settings.TLS.Cert, settings.TLS.Key = certificate.CertFile, certificate.KeyFile
	}
	authority, err := filepath.Abs(settings.TLS.Cert)
	if err != nil {
		return nil, err
	}

	variables := map[string]string{"POSTERN_GATEWAY": localURL(listener), "POSTERN_GATEWAY_CA": authority}
	if settings.APIToken.IsZero() {
		if settings.APIToken, err = newSecret(dir, "api-token"); err != nil {
			return nil, err
		}
		variables["POSTERN_API_TOKEN_FROM"] = settings.APIToken.String()
	}
	if settings.WebhookSecret.IsZero() && exposed {
		settings.WebhookSecret, err = newSecret(dir, "webhook-secret")
	}
	return variables, err
}

func localURL(listener net.Listener) string {
	address := listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		return "https://" + loopback.Address(address.Port)
	}
	return "https://" + address.String()
}

func newSecret(dir, name string) (secret.Ref, error) {
	ref := secret.Ref{File: filepath.Join(dir, name)}
	return ref, os.WriteFile(ref.File, []byte(rand.Text()+rand.Text()), 0o600)
}
