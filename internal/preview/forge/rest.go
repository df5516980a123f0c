package forge

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"postern.dev/postern/internal/fault"
)

const (
	// A page of changed files carries their diffs.
	maxAnswerBytes = 32 << 20
	maxRedirects   = 5
	headerTimeout  = time.Minute
	// GitHub allows 80 writes a minute, and gitlab.com 60 comments.
	writesPerMinute = 60
)

// rest makes the calls of both dialects.
type rest struct {
	name    string
	root    *url.URL
	hosts   []string // where a redirect may lead
	client  *http.Client
	options Options
	// token gives the bearer token for a repo.
	token func(ctx context.Context, repo string) (string, error)

	pause  pause
	writes allowance
}

// A call is one request. Its path is already escaped.
type call struct {
	method, path string
	query        url.Values
	body         any
	// repo chooses the token, unless bearer gives one.
	repo, bearer string
	// pause is for an endpoint with a limit of its own, which should not stop the others.
	pause *pause
}

func newREST(name string, config Config, options Options) (*rest, error) {
	root, err := config.root()
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = headerTimeout
	if config.CA != "" {
		if transport.TLSClientConfig, err = trusting(config.CA); err != nil {
			return nil, err
		}
	}
	r := &rest{name: name, root: root, hosts: config.downloadHosts(root), options: options, writes: allowance{calls: writesPerMinute, per: time.Minute}}
	r.client = &http.Client{Transport: transport, CheckRedirect: r.redirect}
	r.token = func(ctx context.Context, _ string) (string, error) {
		tokens, err := options.Secrets.Values(ctx, config.Token)
		if err != nil {
			return "", err
		}
		return tokens[0], nil
	}
	return r, nil
}

func trusting(file string) (*tls.Config, error) {
	certificates, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("ca: %w", err)
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	if !pool.AppendCertsFromPEM(bytes.TrimPrefix(certificates, []byte("\ufeff"))) {
		return nil, fmt.Errorf("ca: %s holds no PEM certificate", file)
	}
	return &tls.Config{RootCAs: pool}, nil
}

// redirect is stricter than net/http, which hands the token to subdomains and to other ports.
func (r *rest) redirect(next *http.Request, before []*http.Request) error {
	known := slices.ContainsFunc(r.hosts, func(host string) bool { return strings.EqualFold(host, next.URL.Host) })
	switch {
	case len(before) > maxRedirects:
		return errors.New("it redirects too often")
	case next.Method != before[0].Method:
		return errors.New("it redirects a write in a way that would drop it; has the repo moved?")
	case !known:
		return fmt.Errorf("it redirects to %s, which is not among archiveHosts", next.URL.Host)
	case !confidential(next.URL):
		return fmt.Errorf("it redirects to %s without https", next.URL.Host)
	}
	next.Header.Del("Referer") // a download's link is itself a credential
	if next.URL.Scheme != r.root.Scheme || !strings.EqualFold(next.URL.Host, r.root.Host) {
		next.Header.Del("Authorization")
	}
	return nil
}

// open makes a call, and returns only a success. The caller closes its body.
func (r *rest) open(ctx context.Context, c call) (*http.Response, error) {
	response, err := r.send(ctx, c)
	return response, r.failed(c, err)
}

func (r *rest) send(ctx context.Context, c call) (*http.Response, error) {
	if c.pause == nil {
		c.pause = &r.pause
	}
	if err := c.pause.check(r.options.Now()); err != nil {
		return nil, err
	}
	if c.method != http.MethodGet && c.bearer == "" {
		if err := r.writes.spend(r.options.Now()); err != nil {
			return nil, err
		}
	}
	request, err := r.request(ctx, c)
	if err != nil {
		return nil, err
	}
	response, err := r.client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err // without the address, which after a redirect may hold a token
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, c.pause.heed(readRefusal(response), response.Header, r.options.Now())
	}
	return response, nil
}

func (r *rest) request(ctx context.Context, c call) (request *http.Request, err error) {
	if c.bearer == "" {
		if c.bearer, err = r.token(ctx, c.repo); err != nil {
			return nil, err
		}
	}
	var body bytes.Buffer
	if c.body != nil {
		if err := json.NewEncoder(&body).Encode(c.body); err != nil {
			return nil, err
		}
	}
	if request, err = http.NewRequestWithContext(ctx, c.method, r.root.String()+c.path, &body); err != nil {
		return nil, err
	}
	request.URL.RawQuery = c.query.Encode()
	request.Header.Set("Authorization", "Bearer "+c.bearer)
	request.Header.Set("User-Agent", r.options.UserAgent)
	if c.body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	return request, nil
}

// failed names the call. Whatever a forge answers, it is not the fault of Postern's caller.
func (r *rest) failed(c call, err error) error {
	if err == nil {
		return nil
	}
	return fault.Unavailable.Errorf("forge %s: %s %s: %w", r.name, c.method, c.path, err)
}

// fetch makes a call and decodes its answer.
func fetch[T any](ctx context.Context, r *rest, c call) (T, error) {
	value, _, err := fetchWithHeader[T](ctx, r, c)
	return value, err
}

func fetchWithHeader[T any](ctx context.Context, r *rest, c call) (value T, header http.Header, err error) {
	response, err := r.open(ctx, c)
	if err != nil {
		return value, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err == nil && json.Unmarshal(body, &value) != nil {
		err = fmt.Errorf("the answer (%.60q) is not what its API sends; is apiURL right, and the forge up?", response.Header.Get("Content-Type"))
	}
	return value, response.Header, r.failed(c, err)
}

// created is the part of a write's answer that matters.
type created struct{ ID int64 }

// download opens a file, such as an archive.
func (r *rest) download(ctx context.Context, c call) (io.ReadCloser, error) {
	response, err := r.open(ctx, c)
	if err != nil {
		return nil, err
	}
	// A maintenance page must not pass for a damaged archive, which would be the commit's fault.
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/") {
		defer response.Body.Close()
		return nil, r.failed(c, errors.New("the answer is a page, not an archive"))
	}
	return &downloading{ReadCloser: response.Body, failed: func(err error) error { return r.failed(c, err) }}, nil
}

// downloading blames the forge for a transfer that breaks off.
type downloading struct {
	io.ReadCloser
	failed func(error) error
}

func (d *downloading) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		return n, io.EOF
	}
	return n, d.failed(err)
}
