package identity

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"golang.org/x/oauth2"
	"golang.org/x/sync/singleflight"

	"postern.dev/postern/internal/config/tlsconfig"
	"postern.dev/postern/internal/fault"
)

const (
	// refetchInterval bounds how often tokens with unknown keys, which anyone can make, reach an issuer.
	refetchInterval = 10 * time.Second
	// keysMaxAge is how long a key that its issuer has withdrawn is still accepted.
	keysMaxAge = 10 * time.Minute
	// keysMaxStale is the same while the issuer cannot be reached.
	keysMaxStale = time.Hour

	issuerTimeout  = 5 * time.Second
	maxAnswerBytes = 1 << 20
)

// An issuer keeps what one [Issuer] publishes. Each has its own connections and its own wait, so none can hold up another's callers.
type issuer struct {
	Issuer
	name    string
	options Options
	client  *http.Client

	fetching singleflight.Group
	last     atomic.Pointer[publication]
}

// A publication is the result of the last fetch that succeeded, and the time of the last that was tried.
type publication struct {
	keys     []jose.JSONWebKey
	endpoint oauth2.Endpoint
	scopes   []string

	fetchedAt, triedAt time.Time
}

func newIssuer(name string, settings Issuer, options Options) (*issuer, error) {
	transport, err := tlsconfig.Transport(settings.CAFile)
	if err != nil {
		return nil, err
	}
	address, err := url.Parse(settings.URL)
	client := &http.Client{
		Transport: guardedTransport{next: transport, onLoopback: err == nil && isLocalHTTP(address)}, Timeout: issuerTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	made := &issuer{Issuer: settings, name: name, options: options, client: client}
	made.last.Store(&publication{})
	return made, nil
}

// published gives what the issuer publishes. It fetches that again if it is old, or lacks the key of this id.
func (i *issuer) published(ctx context.Context, keyID string) (*publication, error) {
	current := i.last.Load()
	if i.options.Now().Sub(current.fetchedAt) < keysMaxAge && current.has(keyID) {
		return current, nil
	}

	// Others wait for the same fetch, so one caller's hanging up must not end it.
	_, _, _ = i.fetching.Do("", func() (any, error) {
		i.refresh(context.WithoutCancel(ctx))
		return nil, nil
	})
	current = i.last.Load()
	failing := current.triedAt.After(current.fetchedAt)
	if failing && (!current.has(keyID) || i.options.Now().Sub(current.fetchedAt) >= keysMaxStale) {
		return nil, fault.Unavailable.Errorf("the gateway cannot reach the issuer %s; its log says why", i.name)
	}
	return current, nil
}

func (i *issuer) refresh(ctx context.Context) {
	next := *i.last.Load()
	if i.options.Now().Sub(next.triedAt) < refetchInterval {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, issuerTimeout)
	defer cancel()

	fetched, err := i.fetch(ctx)
	now := i.options.Now()
	if err != nil {
		i.options.Log.ErrorContext(ctx, "cannot fetch an issuer's keys", "issuer", i.name, "error", err)
	} else {
		next = fetched
		next.fetchedAt = now
	}
	next.triedAt = now
	i.last.Store(&next)
}

func (i *issuer) fetch(ctx context.Context) (fetched publication, err error) {
	var keySet []byte
	if i.Cluster {
		keySet, err = i.options.ClusterKeys(ctx)
	} else {
		fetched, keySet, err = i.discover(ctx)
	}
	if err != nil {
		return fetched, err
	}
	fetched.keys, err = signingKeys(keySet)
	return fetched, err
}

func (i *issuer) discover(ctx context.Context) (_ publication, keySet []byte, _ error) {
	provider, err := oidc.NewProvider(oidc.ClientContext(ctx, i.client), i.URL)
	if err != nil {
		return publication{}, nil, err
	}
	var document struct {
		Keys   string   `json:"jwks_uri"`
		Scopes []string `json:"scopes_supported"`
	}
	if err := provider.Claims(&document); err != nil {
		return publication{}, nil, err
	}
	keySet, err = i.get(ctx, document.Keys)
	return publication{endpoint: provider.Endpoint(), scopes: document.Scopes}, keySet, err
}

func (i *issuer) get(ctx context.Context, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := i.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", address, response.Status)
	}
	return io.ReadAll(response.Body)
}

// signingKeys passes over keys of unknown types, as RFC 7517 asks.
func signingKeys(keySet []byte) (keys []jose.JSONWebKey, _ error) {
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := json.Unmarshal(keySet, &set); err != nil {
		return nil, fmt.Errorf("the key set: %w", err)
	}
	for _, text := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(text) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, errors.New("the key set has no public key for signatures")
	}
	return keys, nil
}

func (p *publication) has(keyID string) bool { return len(p.keySet(keyID).PublicKeys) > 0 }

// keySet gives the keys of an id, or all of them for "".
func (p *publication) keySet(keyID string) *oidc.StaticKeySet {
	set := &oidc.StaticKeySet{}
	for _, key := range p.keys {
		if keyID == "" || key.KeyID == keyID {
			set.PublicKeys = append(set.PublicKeys, key.Key)
		}
	}
	return set
}

// A guardedTransport holds the addresses in an issuer's discovery document to the rule for the issuer's own, and bounds the answers.
type guardedTransport struct {
	next       http.RoundTripper
	onLoopback bool
}

func (t guardedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	allowed := request.URL.Scheme == "https" || t.onLoopback && isLocalHTTP(request.URL)
	if !allowed {
		return nil, errors.New("an issuer is called over HTTPS only")
	}
	response, err := t.next.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxAnswerBytes)
	}
	return response, err
}
