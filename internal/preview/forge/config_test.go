package forge

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"postern.dev/postern/internal/config/secret"
)

func TestAddresses(t *testing.T) {
	for _, c := range []struct {
		kind                     Kind
		given, root, archiveHost string
	}{
		{GitHub, "", "https://api.github.com", "codeload.github.com"},
		{GitHub, "https://api.github.com/", "https://api.github.com", "codeload.github.com"},
		{GitHub, "https://github.com/", "https://api.github.com", "codeload.github.com"},
		{GitHub, "https://git.example.com", "https://git.example.com/api/v3", "codeload.git.example.com"},
		{GitHub, "https://git.example.com/api/v3", "https://git.example.com/api/v3", "git.example.com"},
		{GitHub, "https://api.acme.ghe.com", "https://api.acme.ghe.com", "codeload.acme.ghe.com"},
		{GitLab, "", "https://gitlab.com/api/v4", "gitlab.com"},
		{GitLab, "https://example.com/gitlab/", "https://example.com/gitlab/api/v4", "example.com"},
		{GitLab, "https://example.com/api/v4", "https://example.com/api/v4", "example.com"},
	} {
		config := Config{Kind: c.kind, APIURL: c.given}
		root, err := config.root()
		if err != nil || root.String() != c.root || !slices.Contains(config.downloadHosts(root), c.archiveHost) {
			t.Errorf("%s at %q: got %v, %v", c.kind, c.given, root, err)
		}
	}
}

func TestValidateNamesTheCause(t *testing.T) {
	token := secret.Ref{Env: "TOKEN"}
	app := App{ID: 1, PrivateKey: token}
	for want, config := range map[string]Config{
		`not "gitea"`:            {Kind: "gitea", Token: token},
		"token is missing":       {Kind: GitHub},
		"not both":               {Kind: GitHub, Token: token, App: app},
		"GitLab takes a token":   {Kind: GitLab, App: app},
		"both id and privateKey": {Kind: GitHub, App: App{ID: 1}},
		"must be https":          {Kind: GitHub, Token: token, APIURL: "http://git.example.com"},
		"with no password":       {Kind: GitHub, Token: token, APIURL: "https://me:hunter2@git.example.com"},
		"must look like":         {Kind: GitLab, Token: token, APIURL: "git.example.com"},
		"HOST or HOST:PORT":      {Kind: GitHub, Token: token, ArchiveHosts: []string{"https://example.com"}},
	} {
		if got := fmt.Sprint(config.Validate()); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("want %q, got %s", want, got)
		}
	}
}
