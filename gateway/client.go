package gateway

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/retry"
)

const (
	maxAnswer   = 64 << 20
	maxRetries  = 5
	callTimeout = 5 * time.Minute
)

// A TokenSource gives a bearer token, or "" for none.
type TokenSource func(context.Context) (string, error)

// A Client calls the routes of a gateway elsewhere. It is a [functions.Caller].
type Client struct {
	// Token gives the bearer token for each call.
	Token TokenSource

	address   string
	transport *http.Transport
}

// NewClient makes a client. The token and the authority's file may be empty.
func NewClient(address, token, caFile string) (*Client, error) {
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS12},
		// A refusal on the headers alone then arrives before a large body is sent.
		ExpectContinueTimeout: time.Second,
	}
	var err error
	if caFile != "" {
		transport.TLSClientConfig.RootCAs, err = readRoots(caFile)
	}
	fixed := func(context.Context) (string, error) { return token, nil }
	return &Client{Token: fixed, address: strings.TrimRight(address, "/"), transport: transport}, err
}

// Call sends one call, and again while the gateway answers 429. It follows no redirect, so the token goes nowhere else.
func (c *Client) Call(ctx context.Context, method, path string, request functions.Request) (functions.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	address := c.address + pathParameter.ReplaceAllStringFunc(path, func(name string) string {
		return url.PathEscape(request.Params[strings.Trim(name, "{}")])
	})
	if len(request.Query) > 0 {
		address += "?" + request.Query.Encode()
	}

	token, err := c.Token(ctx)
	if err != nil {
		return functions.Response{}, err
	}
	for retries := 0; ; retries++ {
		response, err := c.send(ctx, method, address, token, request)
		if err != nil {
			return functions.Response{}, fault.Unavailable.Errorf("no answer from the gateway at %s: %w", c.address, err)
		}
		delay, mayRetry := retry.After(response.Header)
		if response.Status != http.StatusTooManyRequests || !mayRetry || retries == maxRetries {
			return response, response.Err()
		}
		if retry.Pause(ctx, delay) != nil {
			return response, response.Err()
		}
	}
}

func (c *Client) send(ctx context.Context, method, address, token string, request functions.Request) (functions.Response, error) {
	outgoing, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(request.Body))
	if err != nil {
		return functions.Response{}, err
	}
	outgoing.Header.Set("Content-Type", "application/json")
	maps.Copy(outgoing.Header, request.Header)
	if token != "" {
		outgoing.Header.Set("Authorization", "Bearer "+token)
	}
	if len(request.Body) > maxPreallocation {
		outgoing.Header.Set("Expect", "100-continue")
	}

	answer, err := c.transport.RoundTrip(outgoing)
	if err != nil {
		return functions.Response{}, err
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, answer.Body, maxAnswer))
	return functions.Response{Status: answer.StatusCode, Header: answer.Header, Body: body}, errors.Join(err, answer.Body.Close())
}

// maxPreallocation is the most memory that an answer gets for merely announcing a length.
const maxPreallocation = 256 << 10
