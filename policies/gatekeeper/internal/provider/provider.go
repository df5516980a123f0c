// Package provider is the client of Gatekeeper's external data providers. Start at [New]. A mutator calls [Provider.Ask],
// and Rego's external_data calls [Providers.ExternalData].
package provider

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"postern.dev/postern/internal/config/tlsconfig"
	"postern.dev/postern/policies"
)

const (
	defaultTimeout   = 5 * time.Second
	maxResponseBytes = 8 << 20
)

// Spec is the spec of a Provider object.
type Spec struct {
	URL string `json:"url"`
	// Timeout is in seconds.
	Timeout  int32  `json:"timeout"`
	CABundle string `json:"caBundle"`
}

// A Provider is a service that gives a value for each of some keys. It is safe for concurrent use.
type Provider struct {
	name, url string
	client    *http.Client
	cache     *cache
}

// New checks a provider's spec. It does not connect.
func New(name string, spec Spec, settings policies.ExternalData) (*Provider, error) {
	address, err := url.Parse(spec.URL)
	switch {
	case err != nil || address.Scheme != "https" || address.Host == "":
		return nil, errors.New("url: it must start with https:// and a host")
	case spec.Timeout < 0:
		return nil, errors.New("timeout: it must not be negative")
	}
	authorities, err := base64.StdEncoding.DecodeString(spec.CABundle)
	if err != nil {
		return nil, fmt.Errorf("caBundle: %w", err)
	}
	roots, err := tlsconfig.Roots("caBundle", authorities)
	if err != nil {
		return nil, err
	}

	client := &http.Client{
		Timeout: cmp.Or(time.Duration(spec.Timeout)*time.Second, defaultTimeout),
		Transport: &http.Transport{
			TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS13, RootCAs: roots, GetClientCertificate: settings.Certificate},
			MaxIdleConnsPerHost: 16,
			IdleConnTimeout:     time.Minute,
		},
		// Keys go to the address that the Provider names, and to no other.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &Provider{name: name, url: spec.URL, client: client, cache: newCache(settings.CacheTTL)}, nil
}

// A Response is a provider's answer.
type Response struct {
	Items []Item `json:"items"`
	// Idempotent promises that asking about a value gives that value again. A mutator insists on it.
	Idempotent  bool   `json:"idempotent"`
	SystemError string `json:"systemError"`

	status int
}

// An Item is the answer for one key.
type Item struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value"`
	Error string          `json:"error"`
}

// Ask sends one request. As in Gatekeeper, an answer counts whatever its HTTP status.
func (p *Provider) Ask(ctx context.Context, keys []string) (Response, error) {
	status, body, err := p.post(ctx, keys)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // its text has the URL, which may hold a token
	}
	if err != nil {
		return Response{}, fmt.Errorf("ask provider %s: %w", p.name, err)
	}
	var answer struct{ Response Response }
	if err := json.Unmarshal(body, &answer); err != nil {
		return Response{}, fmt.Errorf("provider %s answered with status %d and no ProviderResponse", p.name, status)
	}
	answer.Response.status = status
	return answer.Response, nil
}

func (p *Provider) post(ctx context.Context, keys []string) (status int, body []byte, err error) {
	question, err := json.Marshal(map[string]any{
		"apiVersion": "externaldata.gatekeeper.sh/v1beta1", "kind": "ProviderRequest", "request": map[string][]string{"keys": keys},
	})
	if err != nil {
		return 0, nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url, bytes.NewReader(question))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := p.client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()

	body, err = io.ReadAll(io.LimitReader(response.Body, maxResponseBytes+1))
	if len(body) > maxResponseBytes {
		return 0, nil, fmt.Errorf("the answer is larger than %d MiB", maxResponseBytes>>20)
	}
	return response.StatusCode, body, err
}

// Providers are those of one policy set, by name.
type Providers map[string]*Provider

// Find fails for a provider that the set does not define.
func (ps Providers) Find(name string) (*Provider, error) {
	if ps[name] == nil {
		return nil, fmt.Errorf("no Provider is named %q", name)
	}
	return ps[name], nil
}
