package lambda

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"io"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
)

// An exchange is an HTTP event of any format, with the way to answer it.
type exchange struct {
	method             string
	escapedPath, query string
	header             http.Header
	body               string
	base64             bool
	sourceIP           string

	reply    func(functions.Response) ([]byte, error)
	maxReply int
}

func (e exchange) request(ctx context.Context) (*http.Request, error) {
	body := []byte(e.body)
	if e.base64 {
		var err error
		if body, err = base64.StdEncoding.DecodeString(e.body); err != nil {
			return nil, fault.Invalid.Errorf("the body is marked as base64, but: %w", err)
		}
	}
	target, err := url.ParseRequestURI(cmp.Or(e.escapedPath, "/"))
	if err != nil {
		return nil, fault.Invalid.Errorf("the path is not valid") // which can hold a secret
	}
	target.RawQuery = e.query
	request := &http.Request{
		Method:        e.method,
		URL:           target,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Host:          e.header.Get("Host"),
		RemoteAddr:    e.sourceIP,
		Header:        e.header,
		Body:          io.NopCloser(bytes.NewReader(body)),
		ContentLength: int64(len(body)),
	}
	return request.WithContext(ctx), nil
}

// bodyText is the body as JSON can carry it.
func bodyText(response functions.Response) (body string, isBase64 bool) {
	if utf8.Valid(response.Body) {
		return string(response.Body), false
	}
	return base64.StdEncoding.EncodeToString(response.Body), true
}

// joined is for the formats that have one value to a name.
func joined(header http.Header) map[string]string {
	single := make(map[string]string, len(header))
	for name, values := range header {
		single[name] = strings.Join(values, ", ")
	}
	return single
}
