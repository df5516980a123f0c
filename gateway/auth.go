package gateway

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity"
	"postern.dev/postern/internal/identity/caller"
)

const secretParameter = "webhookSecret"

// authorize gives a context that holds the caller of the API.
func (g *Gateway) authorize(ctx context.Context, request *http.Request, route functions.Route, pathSecret string) (context.Context, error) {
	var err error
	switch {
	case route.Auth == functions.Open, isSelf(request):
	case route.Auth == functions.Webhook:
		err = g.authorizeWebhook(request, pathSecret)
	default:
		var who caller.Caller
		if who, err = g.authenticate(request); err == nil {
			ctx, err = caller.Admit(ctx, who, route.Role)
		}
	}
	if fault.KindOf(err) == fault.Unauthorized {
		g.metrics.rejected.Inc()
	}
	return ctx, err
}

func (g *Gateway) authenticate(request *http.Request) (nobody caller.Caller, err error) {
	apiToken, authority := g.options.APIToken, g.options.Authority
	scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	switch hasToken := strings.EqualFold(scheme, "Bearer"); {
	case apiToken == nil && authority == nil:
		return nobody, fault.Unauthorized.Errorf("this gateway has no API token, so it refuses every API call; start it with POSTERN_API_TOKEN")
	case !hasToken && authority == nil:
		return nobody, fault.Unauthorized.Errorf("the API token is missing; send it as Authorization: Bearer")
	case !hasToken:
		return nobody, fault.Unauthorized.Errorf("the token is missing; run postern login, or send one as Authorization: Bearer")
	}

	if apiToken != nil {
		if err = g.compare(request.Context(), apiToken, token, "API token"); err == nil {
			return caller.Administrator("API token"), nil
		}
	}
	if authority == nil {
		return nobody, err
	}
	who, issuerErr := authority.Authenticate(request.Context(), token)
	if errors.Is(issuerErr, identity.ErrNotAToken) {
		return nobody, cmp.Or(err, issuerErr)
	}
	return who, issuerErr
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
