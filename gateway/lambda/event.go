package lambda

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
)

// An httpEvent is a request in any of Lambda's formats, with the function that encodes a reply in the same format.
type httpEvent struct {
	method             string
	escapedPath, query string
	header             http.Header
	body               string
	base64             bool
	sourceIP           string

	reply    func(functions.Response) ([]byte, error)
	maxReply int
}

func (e httpEvent) request(ctx context.Context) (*http.Request, error) {
	body := []byte(e.body)
	if e.base64 {
		var err error
		if body, err = base64.StdEncoding.DecodeString(e.body); err != nil {
			return nil, fault.Invalid.Errorf("the body is marked as base64, but: %w", err)
		}
	}

	request, err := http.NewRequestWithContext(ctx, e.method, "/", bytes.NewReader(body))
	if err != nil {
		return nil, fault.Invalid.Wrap(err)
	}
	if request.URL, err = url.ParseRequestURI(cmp.Or(e.escapedPath, "/")); err != nil {
		return nil, fault.Invalid.Errorf("the path is not valid") // the parser's error would quote it, and it can hold a secret
	}
	request.URL.RawQuery = e.query
	request.Header = e.header
	request.Host = e.header.Get("Host")
	request.RemoteAddr = e.sourceIP
	return request, nil
}

// bodyText is the body as JSON can carry it.
func bodyText(response functions.Response) (body string, isBase64 bool) {
	if utf8.Valid(response.Body) {
		return string(response.Body), false
	}
	return base64.StdEncoding.EncodeToString(response.Body), true
}

// joined flattens headers for the formats that allow each name only one value.
func joined(header http.Header) map[string]string {
	single := make(map[string]string, len(header))
	for name, values := range header {
		single[name] = strings.Join(values, ", ")
	}
	return single
}
