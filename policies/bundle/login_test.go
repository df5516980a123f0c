package bundle

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"postern.dev/postern/internal/fault/must"
)

// The real registry is in tests/policies. These stand-ins have the habits of hosted ones.

const (
	currentDigest = "sha256:0000000000000000000000000000000000000000000000000000000000000000"
	inECR         = "oci://111122223333.dkr.ecr.eu-west-1.amazonaws.com/team/policies:v1"
)

// A diversion sends every request to one server on loopback, whatever host it names.
type diversion struct{ to *httptest.Server }

func (d diversion) RoundTrip(request *http.Request) (*http.Response, error) {
	diverted := request.Clone(request.Context())
	diverted.URL.Scheme, diverted.URL.Host = "http", d.to.Listener.Addr().String()
	response, err := d.to.Client().Transport.RoundTrip(diverted)
	if err == nil {
		response.Request = request // or it would pass for a redirect, whose challenge oras does not answer
	}
	return response, err
}

// standIn gives a poll of a registry that challenges with the scheme, and answers 403 to all but the wanted header.
func standIn(t *testing.T, address string, token Token, scheme string, wanted func() string) (poll func() error) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.Header.Get("Authorization") {
		case "":
			w.Header().Set("WWW-Authenticate", scheme+` realm="https://`+r.Host+`/token"`)
			w.WriteHeader(http.StatusUnauthorized)
		case scheme + " " + wanted():
			w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
			w.Header().Set("Content-Length", "2")
			w.Header().Set("Docker-Content-Digest", currentDigest)
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	t.Cleanup(server.Close)
	r := must.Get(newRegistry(must.Get(url.Parse(address))(t), token))(t)
	r.client.Client = &http.Client{Transport: diversion{server}}
	return func() error {
		_, _, err := r.download(t.Context(), currentDigest)
		return err
	}
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestABareTokenIsSentAsOPASendsItOrElseAsItIs(t *testing.T) {
	token := func(context.Context) (string, error) { return "ghp_token", nil }
	for _, wanted := range []string{encoded("ghp_token"), "ghp_token"} {
		poll := standIn(t, "oci://registry.example.com/a:1", token, "Bearer", func() string { return wanted })
		must.Succeed(t, poll())
		must.Succeed(t, poll())
	}
}

func TestAnECRTokenIsRenewedWhenItHasExpired(t *testing.T) {
	var halfDays, issued atomic.Int32
	var denied atomic.Bool
	current := func() string { return encoded(fmt.Sprint("AWS:token-", halfDays.Load())) }
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		signed := strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/ecr/aws4_request")
		if denied.Load() || !signed || !strings.HasSuffix(r.Header.Get("X-Amz-Target"), ".GetAuthorizationToken") {
			http.Error(w, `{"__type": "AccessDeniedException"}`, http.StatusBadRequest)
			return
		}
		issued.Add(1)
		fmt.Fprintf(w, `{"authorizationData": [{"authorizationToken": %q, "expiresAt": 1.8e9}]}`, current())
	}))
	defer api.Close()
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL_ECR": api.URL, "AWS_REGION": "us-east-2", "AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_PROFILE": "",
		"DOCKER_CONFIG": t.TempDir(),
	} {
		t.Setenv(name, value)
	}

	poll := standIn(t, inECR, nil, "Basic", current)
	for range 2 {
		must.Succeed(t, poll())
		must.Succeed(t, poll())
		halfDays.Add(1)
	}
	if issued.Load() != 2 {
		t.Errorf("%d tokens were issued, want one for each half day", issued.Load())
	}
	denied.Store(true)
	if err := poll(); !strings.Contains(fmt.Sprint(err), "ecr:GetAuthorizationToken answered 400 AccessDeniedException") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAmazonsHostsAreECR(t *testing.T) {
	for host, want := range map[string]string{
		"111122223333.dkr.ecr.eu-west-1.amazonaws.com":             "https://api.ecr.eu-west-1.amazonaws.com",
		"111122223333.dkr.ecr.cn-north-1.amazonaws.com.cn":         "https://api.ecr.cn-north-1.amazonaws.com.cn",
		"111122223333.dkr.ecr-fips.us-east-1.amazonaws.com":        "https://ecr-fips.us-east-1.amazonaws.com",
		"111122223333.dkr-ecr.us-east-1.on.aws":                    "https://ecr.us-east-1.api.aws",
		"111122223333.dkr.ecr.eu-west-1.amazonaws.com.example.com": "",
	} {
		if got, _ := parseECRHost(host); got.api != want {
			t.Errorf("%s: got %q", host, got.api)
		}
	}
	if got, _ := ECRRepository(inECR); got != "eu-west-1:111122223333:repository/team/policies" {
		t.Errorf("got %q", got)
	}
}
