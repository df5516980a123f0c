package kubeclient

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"postern.dev/postern/internal/document/charset"
)

// Projected tokens live ten minutes at the least and are replaced at 80% of that.
const tokenFileMaxAge = time.Minute

type credential struct {
	token  string
	cert   *tls.Certificate
	expiry time.Time // zero: good until it is refused
}

// credentials keeps one credential until it expires or is refused.
type credentials struct {
	fetch   func(context.Context) (credential, error)
	now     func() time.Time
	current atomic.Pointer[credential]
	turn    chan struct{} // a lock that a context can give up on
}

func newCredentials(config Config, now func() time.Time) *credentials {
	c := &credentials{now: now, turn: make(chan struct{}, 1)}
	switch {
	case config.TokenSource != nil:
		c.fetch = func(ctx context.Context) (credential, error) {
			token, expiry, err := config.TokenSource(ctx)
			return credential{token: token, expiry: expiry}, err
		}
	case config.TokenFile != "":
		c.fetch = func(context.Context) (credential, error) { return readTokenFile(config.TokenFile, now()) }
	case config.Token == "" && config.Exec != nil:
		c.fetch = func(ctx context.Context) (credential, error) { return config.Exec.run(ctx, config) }
	default:
		c.fetch = func(context.Context) (credential, error) {
			return credential{token: strings.TrimSpace(config.Token)}, nil
		}
	}
	return c
}

func (c *credentials) get(ctx context.Context) (*credential, error) {
	if held := c.valid(); held != nil {
		return held, nil
	}
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if held := c.valid(); held != nil {
		return held, nil
	}
	fresh, err := c.fetch(ctx)
	if errors.Is(err, ErrNoCluster) {
		return nil, err
	}
	if err != nil {
		return nil, fmt.Errorf("get credentials: %w", err)
	}
	c.current.Store(&fresh)
	return &fresh, nil
}

func (c *credentials) valid() *credential {
	held := c.current.Load()
	if held == nil || !held.expiry.IsZero() && !c.now().Before(held.expiry) {
		return nil
	}
	return held
}

// replace drops a refused credential and reports whether there is a different one to try.
func (c *credentials) replace(ctx context.Context, refused *credential) bool {
	c.current.CompareAndSwap(refused, nil)
	fresh, err := c.get(ctx)
	return err == nil && (fresh.token != refused.token || fresh.cert != refused.cert)
}

func readTokenFile(path string, now time.Time) (credential, error) {
	text, err := charset.ReadFile(path)
	if err != nil {
		return credential{}, err
	}
	token := strings.TrimSpace(string(text))
	if token == "" {
		return credential{}, fmt.Errorf("the token file %s is empty", path)
	}
	return credential{token: token, expiry: now.Add(tokenFileMaxAge)}, nil
}
