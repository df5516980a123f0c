package kubeclient

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

const defaultTimeout = 30 * time.Second

// A Client calls one apiserver as one identity. It is safe for concurrent use.
type Client struct {
	config    Config
	transport *atomic.Pointer[http.Transport] // see reconnect
	identity  *credentials
	kinds     *sync.Map // of schema.GroupVersion to knownKinds
	dryRun    bool
}

// New checks the configuration and makes a client. It does not connect.
func New(config Config) (*Client, error) {
	if config.Server == "" {
		return nil, fmt.Errorf("%w: the server's address is empty", ErrNoCluster)
	}
	if !strings.Contains(config.Server, "://") {
		config.Server = "https://" + config.Server
	}
	server, err := url.Parse(config.Server)
	if err != nil || server.Host == "" || server.User != nil || server.RawQuery != "" || server.Scheme != "https" && server.Scheme != "http" {
		return nil, errors.New("the server's address must look like https://host:port")
	}
	if config.ImpersonateUser == "" && len(config.ImpersonateGroups) > 0 {
		return nil, errors.New("groups can be impersonated only together with a user")
	}
	config.Server = strings.TrimRight(config.Server, "/")
	config.UserAgent = cmp.Or(config.UserAgent, "postern")
	config.Timeout = cmp.Or(config.Timeout, defaultTimeout)

	identity := newCredentials(config, time.Now)
	transport, err := newTransport(config, identity)
	if err != nil {
		return nil, err
	}
	client := &Client{config: config, transport: new(atomic.Pointer[http.Transport]), identity: identity, kinds: &sync.Map{}}
	client.transport.Store(transport)
	return client, nil
}

// Server is the apiserver's URL.
func (c *Client) Server() string { return c.config.Server }

// Close drops the idle connections. The client stays usable.
func (c *Client) Close() { c.transport.Load().CloseIdleConnections() }

// reconnect sends later calls over new connections. Closing the idle ones would not do, for
// under HTTP/2 one watch keeps busy the connection that every call shares.
func (c *Client) reconnect() {
	c.transport.Swap(c.transport.Load().Clone()).CloseIdleConnections()
}

// DryRun gives a client on the same connections whose writes are judged by the
// apiserver but not stored.
func (c *Client) DryRun() *Client {
	dry := *c
	dry.dryRun = true
	return &dry
}

// A Request is a call that no [Collection] covers, such as a pod's log or proxy.
type Request struct {
	// Method defaults to GET.
	Method string
	// Path starts with a slash and is already escaped; [Resource.Path] makes one.
	Path   string
	Query  url.Values
	Header http.Header
	Body   []byte
	// Once turns retries off, for an answer that comes from behind the apiserver.
	Once bool
}

// Do sends a request, with retries, and returns the answer whatever its
// status; [ErrorFrom] reads a refusal. Redirects are not followed. Only ctx
// bounds the call, and the caller closes the body. A dry-run client refuses
// anything but GET and HEAD here, since a proxied call has no dry run.
func (c *Client) Do(ctx context.Context, request Request) (*http.Response, error) {
	if c.dryRun && !request.isRead() {
		return nil, fmt.Errorf("a raw %s cannot be a dry run", request.Method)
	}
	return c.sendWithRetries(ctx, request)
}

func (r Request) isRead() bool {
	return r.Method == "" || r.Method == http.MethodGet || r.Method == http.MethodHead
}

// call is a whole exchange under the client's timeout: the body of a success, or an error.
func (c *Client) call(ctx context.Context, request Request) ([]byte, error) {
	// A plugin may wait for someone to sign in with a browser, so only the caller's context bounds it.
	if c.config.Exec != nil {
		if _, err := c.identity.get(ctx); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	response, err := c.sendWithRetries(ctx, request)
	if err != nil {
		return nil, err
	}
	defer discard(response)
	if err := ErrorFrom(response); err != nil {
		return nil, err
	}
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, c.unreachable(err)
	}
	return body, nil
}

func (c *Client) send(ctx context.Context, request Request, as *credential) (*http.Response, error) {
	if !strings.HasPrefix(request.Path, "/") { // or the path could extend the host name
		return nil, fmt.Errorf("the path %q does not start with a slash", request.Path)
	}
	address := c.config.Server + request.Path
	if len(request.Query) > 0 {
		address += "?" + request.Query.Encode()
	}
	outgoing, err := http.NewRequestWithContext(ctx, request.Method, address, bytes.NewReader(request.Body))
	if err != nil {
		return nil, err
	}
	header := outgoing.Header
	header.Set("Accept", "application/json, */*")
	header.Set("User-Agent", c.config.UserAgent)
	if len(request.Body) > 0 {
		header.Set("Content-Type", "application/json")
	}
	maps.Copy(header, request.Header)
	if as.token != "" {
		header.Set("Authorization", "Bearer "+as.token)
	}
	if c.config.ImpersonateUser != "" {
		header.Set("Impersonate-User", c.config.ImpersonateUser)
		header["Impersonate-Group"] = c.config.ImpersonateGroups
	}
	response, err := c.transport.Load().RoundTrip(outgoing)
	if err != nil {
		return nil, c.unreachable(err)
	}
	if c.config.OnWarning != nil {
		warnings, _ := utilnet.ParseWarningHeaders(response.Header["Warning"]) // a malformed one is not worth failing the call
		for _, warning := range warnings {
			c.config.OnWarning(warning.Text)
		}
	}
	return response, nil
}

// discard reads a little of what is left, so that the connection can be used again.
func discard(response *http.Response) {
	_, _ = io.CopyN(io.Discard, response.Body, 4<<10)
	_ = response.Body.Close()
}
