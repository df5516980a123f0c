// Package credential finds the token that a command shows to a gateway when it has no API token. Start at [Finder.Token];
// login.go is postern login.
package credential

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"postern.dev/postern/internal/fault"
)

const (
	// TokenVariable holds a job's token, as GitLab's id_tokens sets it.
	TokenVariable = "POSTERN_ID_TOKEN"
	// PodTokenFile is where a pod projects its service account's token for Postern.
	PodTokenFile = "/var/run/secrets/postern.dev/token"

	// gitHubTokenAge is well within the five minutes that a token of GitHub's lasts.
	gitHubTokenAge = time.Minute
	gitHubTimeout  = 30 * time.Second
)

// A Finder looks for a token at every call, since a job's is shorter-lived than a command that waits.
type Finder struct {
	Gateway, Audience string
	Getenv            func(string) string
	PodTokenFile      string
	Now               func() time.Time

	mutex       sync.Mutex
	gitHubToken string
	askedAt     time.Time
}

// Token gives the first of: the job's token, the pod's, and the one that postern login saved. It gives "" if there is none.
func (f *Finder) Token(ctx context.Context) (string, error) {
	if token := f.Getenv(TokenVariable); token != "" {
		return strings.TrimSpace(token), nil
	}
	if address := f.Getenv("ACTIONS_ID_TOKEN_REQUEST_URL"); address != "" {
		return f.fromGitHub(ctx, address)
	}
	projected, err := os.ReadFile(f.PodTokenFile)
	if !errors.Is(err, fs.ErrNotExist) {
		return strings.TrimSpace(string(projected)), err
	}

	token, err := saved(f.Gateway, f.Now())
	if token == "" && err == nil && f.Getenv("GITHUB_ACTIONS") == "true" {
		return "", fault.Unauthorized.Errorf("this job has no token for the gateway; give it the permission id-token: write")
	}
	return token, err
}

func (f *Finder) fromGitHub(ctx context.Context, address string) (string, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.Now().Sub(f.askedAt) < gitHubTokenAge {
		return f.gitHubToken, nil
	}

	token, err := f.askGitHub(ctx, address)
	if err != nil {
		return "", fault.Unavailable.Errorf("ask GitHub Actions for the job's token: %w", err)
	}
	f.gitHubToken, f.askedAt = token, f.Now()
	return token, nil
}

func (f *Finder) askGitHub(ctx context.Context, address string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, gitHubTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "", err
	}
	request.URL.RawQuery = strings.TrimPrefix(request.URL.RawQuery+"&audience="+url.QueryEscape(f.Audience), "&")
	request.Header.Set("Authorization", "Bearer "+f.Getenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN"))

	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var answer struct {
		Value string `json:"value"`
	}
	if json.NewDecoder(response.Body).Decode(&answer) != nil || answer.Value == "" {
		return "", fmt.Errorf("it answered %s, with no token", response.Status)
	}
	return answer.Value, nil
}
