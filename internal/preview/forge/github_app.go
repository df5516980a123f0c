package forge

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	// GitHub takes an App's own token for ten minutes at most, by its own clock.
	appClockSkew     = time.Minute
	appTokenLifetime = 8 * time.Minute
	// An installation's token lasts an hour. Renewing it well before also picks
	// up changed permissions, and an App that was installed again.
	installationTokenUse = 10 * time.Minute
)

// A gitHubApp trades its key for each installation's token.
type gitHubApp struct {
	config App
	api    *rest

	mu     sync.Mutex
	tokens map[string]installationToken // by repo
}

type installationToken struct {
	value   string
	renewAt time.Time
}

// token does not hold the lock while it calls GitHub. Two callers at once then cost one spare token, but neither waits for the other.
func (a *gitHubApp) token(ctx context.Context, repo string) (string, error) {
	a.mu.Lock()
	held := a.tokens[repo]
	a.mu.Unlock()
	if a.api.options.Now().Before(held.renewAt) {
		return held.value, nil
	}
	installation, err := asApp[struct{ ID int64 }](ctx, a, gitHubCall(http.MethodGet, repo, "/installation"))
	if err != nil {
		return "", fmt.Errorf("is the App installed on %s? %w", repo, err)
	}
	path := fmt.Sprintf("/app/installations/%d/access_tokens", installation.ID)
	granted, err := asApp[struct{ Token string }](ctx, a, call{method: http.MethodPost, path: path})
	if err != nil {
		return "", err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tokens[repo] = installationToken{value: granted.Token, renewAt: a.api.options.Now().Add(installationTokenUse)}
	return granted.Token, nil
}

func (a *gitHubApp) slug(ctx context.Context) (string, error) {
	app, err := asApp[struct{ Slug string }](ctx, a, call{method: http.MethodGet, path: "/app"})
	return app.Slug, err
}

func asApp[T any](ctx context.Context, a *gitHubApp, c call) (answer T, err error) {
	if c.bearer, err = a.signJWT(ctx); err != nil {
		return answer, a.api.failed(c, err)
	}
	return fetch[T](ctx, a.api, c)
}

func (a *gitHubApp) signJWT(ctx context.Context) (string, error) {
	text, err := a.api.options.Secrets.Value(ctx, a.config.PrivateKey)
	if err != nil {
		return "", err
	}
	key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(text))
	if err != nil {
		return "", fmt.Errorf("secret %s is not an RSA private key in PEM", a.config.PrivateKey)
	}
	now := a.api.options.Now()
	return jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer:    strconv.FormatInt(a.config.ID, 10),
		IssuedAt:  jwt.NewNumericDate(now.Add(-appClockSkew)),
		ExpiresAt: jwt.NewNumericDate(now.Add(appTokenLifetime)),
	}).SignedString(key)
}
