package gateway

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"slices"
	"strings"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
)

const secretParameter = "webhookSecret"

func (g *Gateway) authorize(request *http.Request, auth functions.Auth, pathSecret string) error {
	var err error
	switch {
	case auth == functions.Open, isSelf(request):
	case auth == functions.Webhook:
		err = g.authorizeWebhook(request, pathSecret)
	default:
		err = g.authorizeToken(request)
	}
	if fault.KindOf(err) == fault.Unauthorized {
		g.metrics.rejected.Inc()
	}
	return err
}

func (g *Gateway) authorizeToken(request *http.Request) error {
	if g.options.APIToken == nil {
		return fault.Unauthorized.Errorf("this gateway has no API token, so it refuses every API call; start it with POSTERN_API_TOKEN")
	}
	scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return fault.Unauthorized.Errorf("the API token is missing; send it as Authorization: Bearer")
	}
	return g.compare(request.Context(), g.options.APIToken, strings.TrimSpace(token), "API token")
}

func (g *Gateway) authorizeWebhook(request *http.Request, pathSecret string) error {
	switch {
	case g.hasClientCertificate(request):
		return nil
	case g.options.WebhookSecret != nil && pathSecret == "":
		return fault.Unauthorized.Errorf("the webhook secret is missing; add it to the path")
	case g.options.WebhookSecret != nil:
		return g.compare(request.Context(), g.options.WebhookSecret, pathSecret, "webhook secret")
	case g.options.ClientCertificates:
		return fault.Unauthorized.Errorf("the webhooks need a client certificate that this gateway accepts")
	case pathSecret != "":
		return fault.Unauthorized.Errorf("the path holds a webhook secret, but this gateway has none")
	}

	local, isTCP := request.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if isTCP && local.IP.IsLoopback() {
		return nil
	}
	return fault.Unauthorized.Errorf("with no client CA and no POSTERN_WEBHOOK_SECRET, the webhooks answer on loopback only")
}

func (g *Gateway) hasClientCertificate(request *http.Request) bool {
	if request.TLS == nil || len(request.TLS.VerifiedChains) == 0 {
		return false
	}
	name := request.TLS.VerifiedChains[0][0].Subject.CommonName
	return len(g.options.ClientNames) == 0 || slices.Contains(g.options.ClientNames, name)
}

func (g *Gateway) compare(ctx context.Context, secrets Secrets, presented, what string) error {
	accepted, err := secrets(ctx)
	if err != nil { // the caller is not authenticated yet, so the cause goes only to the log
		g.options.Log.ErrorContext(ctx, "cannot read the "+what, "error", err)
		return fault.Unavailable.Errorf("the gateway cannot read its %s; its log says why", what)
	}

	// Digests have one length, so the time taken tells nothing of the secret's.
	digest := sha256.Sum256([]byte(presented))
	matches := 0
	for _, secret := range accepted {
		wanted := sha256.Sum256([]byte(secret))
		matches |= subtle.ConstantTimeCompare(digest[:], wanted[:])
	}
	if matches == 0 || presented == "" {
		return fault.Unauthorized.Errorf("the %s is wrong", what)
	}
	return nil
}
