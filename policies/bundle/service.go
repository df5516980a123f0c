package bundle

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"postern.dev/postern/internal/config/tlsconfig"
)

// A Token gives the credential for bundle services and registries. It may be nil.
type Token func(context.Context) (string, error)

// A service speaks OPA's bundle protocol.
type service struct {
	url   string
	token Token
}

var bundleClient = &http.Client{CheckRedirect: func(next *http.Request, via []*http.Request) error {
	if next.URL.Scheme != "https" && !tlsconfig.IsLoopback(next.URL.Hostname()) {
		return errors.New("redirected away from https")
	}
	if len(via) >= 10 {
		return errors.New("redirected too often")
	}
	return nil
}}

func (s *service) download(ctx context.Context, etag string) ([]byte, string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url, nil)
	if err != nil {
		return nil, "", withoutURL(err)
	}
	if etag != "" {
		request.Header.Set("If-None-Match", etag)
	}
	if s.token != nil {
		token, err := s.token(ctx)
		if err != nil {
			return nil, "", fmt.Errorf("read the token: %w", err)
		}
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := bundleClient.Do(request)
	if err != nil {
		return nil, "", withoutURL(err)
	}
	defer func() { _ = response.Body.Close() }()

	switch {
	case response.StatusCode == http.StatusNotModified && etag != "":
		return nil, etag, nil
	case response.StatusCode != http.StatusOK:
		return nil, "", fmt.Errorf("the service answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	archive, err := readLimited(response.Body, MaxBytes)
	return archive, response.Header.Get("ETag"), err
}

// withoutURL drops the address from an error, since a presigned one is a credential.
func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}
