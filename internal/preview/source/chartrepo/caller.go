package chartrepo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"

	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"postern.dev/postern/internal/config/memory"
	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/config/tlsconfig"
	"postern.dev/postern/internal/fault"
)

const maxRedirects = 5

// A caller makes the requests for one chart. Every request passes its RoundTrip, so none can miss the check.
type caller struct {
	allowed []Repository
	secrets *secret.Resolver
	// registry is the origin of the chart's OCI registry, if it has one, and registryCA the authorities to trust there.
	registry, registryCA string
}

func (c *caller) client() *http.Client {
	return &http.Client{Transport: c, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if len(via) > maxRedirects {
			return fault.Invalid.Errorf("the repository redirects more than %d times", maxRedirects)
		}
		next.Header.Del("Referer") // a signed address is a credential
		if origin(next.URL) != origin(via[0].URL) {
			next.Header.Del("Authorization")
		}
		return nil
	}}
}

func origin(address *url.URL) string { return address.Scheme + "://" + address.Host }

// RoundTrip refuses an address that no repository covers, and gives any other the password of the one that does.
func (c *caller) RoundTrip(request *http.Request) (*http.Response, error) {
	repository, _, found := closest(c.allowed, request.URL, Repository.called)
	switch {
	case origin(request.URL) == c.registry:
		repository = Repository{CA: c.registryCA} // the registry's client logs in by itself
	case !found:
		prefix := suggestedPrefix(request.URL)
		return nil, notAllowed("the repository points to "+prefix+", which", "url: "+prefix)
	}

	request = request.Clone(request.Context())
	request.Close = true
	if !repository.Password.IsZero() {
		password, err := c.password(request.Context(), repository)
		if err != nil {
			return nil, err
		}
		request.SetBasicAuth(repository.Username, password)
	}
	transport, err := tlsconfig.Transport(repository.CA)
	if err != nil {
		return nil, fault.Unavailable.Errorf("the repository's ca: %w", err)
	}
	return transport.RoundTrip(request)
}

// suggestedPrefix is the origin of a signed address, whose path is no more lasting than its query, and else the file's folder's parent.
func suggestedPrefix(address *url.URL) string {
	parent := path.Dir(path.Dir(address.EscapedPath()))
	if address.RawQuery != "" || len(parent) <= 1 {
		return origin(address)
	}
	return origin(address) + parent
}

func (c *caller) password(ctx context.Context, repository Repository) (string, error) {
	if c.secrets == nil {
		return "", fault.Unavailable.Errorf("the repository's password cannot be read here")
	}
	password, err := c.secrets.Value(ctx, repository.Password)
	if err != nil {
		return "", fault.Unavailable.Errorf("the repository's password: %w", err)
	}
	return password, nil
}

// get reads a file of at most limit bytes. what is its name in errors.
func (c *caller) get(ctx context.Context, address *url.URL, what string, limit int) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := c.client().Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %w", what, refusal(response.StatusCode))
	}

	data, err := io.ReadAll(io.TeeReader(io.LimitReader(response.Body, int64(limit)+1), reserver{ctx}))
	if len(data) > limit {
		return nil, fault.TooLarge.Errorf("%s is larger than %d MiB", what, limit>>20)
	}
	return data, err
}

// A reserver takes memory from the call's budget for what is written to it, with room for a buffer to grow.
type reserver struct{ ctx context.Context }

func (r reserver) Write(data []byte) (int, error) {
	return len(data), memory.Reserve(r.ctx, 2*int64(len(data)))
}

// refusal blames the chart only for what is not there. Anything else may pass, so the commit is tried again.
func refusal(status int) error {
	answer := fmt.Sprintf("the repository answered %d %s", status, http.StatusText(status))
	switch status {
	case http.StatusNotFound:
		return fault.Invalid.Errorf("%s", answer)
	case http.StatusUnauthorized, http.StatusForbidden:
		return fault.Unavailable.Errorf("%s; check the chart's name, and the username and password in helm.repositories", answer)
	}
	return fault.Unavailable.Errorf("%s", answer)
}

// explain gives an error its kind, and drops the address and the server's own words, either of which may hold a credential.
func explain(err error) error {
	if answer, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return refusal(answer.StatusCode)
	}
	if errors.Is(err, errdef.ErrNotFound) {
		return refusal(http.StatusNotFound)
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if fault.KindOf(err) == fault.Internal {
		return fault.Unavailable.Wrap(err)
	}
	return err
}
