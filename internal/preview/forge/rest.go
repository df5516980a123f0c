package forge

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"postern.dev/postern/internal/config/tlsconfig"
	"postern.dev/postern/internal/fault"
)

const (
	// maxAnswerBytes is large because a page of changed files carries their diffs.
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

	pause   pause
	writes  *rate.Limiter
	answers *answerCache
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
	// etag makes the call conditional.
	etag string
}

func newREST(name string, config Config, options Options) (*rest, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	transport, err := tlsconfig.Transport(config.CA)
	if err != nil {
		return nil, fmt.Errorf("ca: %w", err)
	}
	transport.ResponseHeaderTimeout = headerTimeout

	root, _ := config.root() // Validate has reported its error
	r := &rest{name: name, root: root, hosts: config.downloadHosts(root), options: options, writes: newLimiter(writesPerMinute, time.Minute)}
	r.client = &http.Client{Transport: transport, CheckRedirect: r.checkRedirect}
	r.token = func(ctx context.Context, _ string) (string, error) {
		tokens, err := options.Secrets.Values(ctx, config.Token)
		if err != nil {
			return "", err
		}
		return tokens[0], nil
	}
	return r, nil
}

// checkRedirect is stricter than net/http, which hands the token to subdomains and to other ports.
func (r *rest) checkRedirect(next *http.Request, before []*http.Request) error {
	known := slices.ContainsFunc(r.hosts, func(host string) bool { return strings.EqualFold(host, next.URL.Host) })
	switch {
	case len(before) > maxRedirects:
		return errors.New("it redirects too often")
	case next.Method != before[0].Method:
		return errors.New("it redirects a write in a way that would drop it; has the repo moved?")
	case !known:
		return fmt.Errorf("it redirects to %s, which is not among archiveHosts", next.URL.Host)
	case !isSecure(next.URL):
		return fmt.Errorf("it redirects to %s without https", next.URL.Host)
	}
	next.Header.Del("Referer") // a download's link is itself a credential
	if next.URL.Scheme != r.root.Scheme || !strings.EqualFold(next.URL.Host, r.root.Host) {
		next.Header.Del("Authorization")
	}
	return nil
}

// send makes a call, and returns only a success. The caller closes its body.
func (r *rest) send(ctx context.Context, c call) (*http.Response, error) {
	paused := cmp.Or(c.pause, &r.pause)
	if limit := paused.Load(); limit != nil && r.options.Now().Before(limit.until) {
		return nil, limit
	}
	if c.method != http.MethodGet && c.bearer == "" {
		if err := takeTurn(r.writes, r.options.Now()); err != nil {
			return nil, err
		}
	}

	request, err := r.newRequest(ctx, c)
	if err != nil {
		return nil, err
	}
	response, err := r.client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err // without the address, which after a redirect may hold a token
	}
	if response.StatusCode < http.StatusMultipleChoices || response.StatusCode == http.StatusNotModified && c.etag != "" {
		return response, nil
	}

	defer response.Body.Close()
	refused, now := readRefusal(response), r.options.Now()
	if wait, limited := requestedWait(refused, response.Header, now); limited {
		limit := &rateLimitError{until: now.Add(min(max(wait, time.Second), maxPause))}
		paused.Store(limit)
		return nil, limit
	}
	return nil, refused
}

func (r *rest) newRequest(ctx context.Context, c call) (request *http.Request, err error) {
	if c.bearer == "" {
		if c.bearer, err = r.token(ctx, c.repo); err != nil {
			return nil, err
		}
	}
	var body bytes.Buffer
	header := http.Header{"Authorization": {"Bearer " + c.bearer}, "User-Agent": {r.options.UserAgent}}
	if c.etag != "" {
		header.Set("If-None-Match", c.etag)
	}
	if c.body != nil {
		header.Set("Content-Type", "application/json")
		if err := json.NewEncoder(&body).Encode(c.body); err != nil {
			return nil, err
		}
	}
	request, err = http.NewRequestWithContext(ctx, c.method, r.root.String()+c.path, &body)
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery = c.query.Encode()
	request.Header = header
	return request, nil
}

// failed names the call in an error. The kind is always Unavailable: a forge's 401 or 404 is not the fault of Postern's caller.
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
	kept := r.answers.get(c)
	c.etag = kept.etag
	response, err := r.send(ctx, c)
	if err != nil {
		return value, nil, r.failed(c, err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotModified {
		err = json.Unmarshal(kept.body, &value)
		return value, http.Header{"Link": {kept.link}}, r.failed(c, err)
	}

	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err == nil && json.Unmarshal(body, &value) != nil {
		err = fmt.Errorf("the answer (%.60q) is not what its API sends; is apiURL right, and the forge up?", response.Header.Get("Content-Type"))
	}
	if err == nil {
		keepAnswer(r.answers, c, response.Header, value)
	}
	return value, response.Header, r.failed(c, err)
}

// write sends a body, and returns the id of what was made or changed.
func (r *rest) write(ctx context.Context, c call, body any) (id int64, err error) {
	c.body = body
	written, err := fetch[struct{ ID int64 }](ctx, r, c)
	return written.ID, err
}

// Both forges take these bodies.
type (
	statusBody struct {
		Context     string `json:"context"`
		State       string `json:"state"`
		Description string `json:"description"`
		URL         string `json:"target_url,omitempty"`
		Ref         string `json:"ref,omitempty"`
		Pipeline    int64  `json:"pipeline_id,omitempty"`
	}
	commentBody struct {
		Body string `json:"body"`
	}
)

// download opens a file, such as an archive.
func (r *rest) download(ctx context.Context, c call) (io.ReadCloser, error) {
	response, err := r.send(ctx, c)
	if err != nil {
		return nil, r.failed(c, err)
	}
	// A maintenance page must not pass for a damaged archive, which would be the commit's fault.
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/") {
		defer response.Body.Close()
		return nil, r.failed(c, errors.New("the answer is a page, not an archive"))
	}
	return &downloadBody{ReadCloser: response.Body, failed: func(err error) error { return r.failed(c, err) }}, nil
}

// A downloadBody blames the forge for a transfer that breaks off.
type downloadBody struct {
	io.ReadCloser
	failed func(error) error
}

func (d *downloadBody) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		return n, io.EOF
	}
	return n, d.failed(err)
}
