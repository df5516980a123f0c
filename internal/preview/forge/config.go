package forge

import (
	"errors"
	"net/url"
	"strings"

	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/config/tlsconfig"
	"postern.dev/postern/internal/fault"
)

// A Kind is the software that a forge runs.
type Kind string

// The kinds.
const (
	GitHub Kind = "github"
	GitLab Kind = "gitlab"
)

// Config is one entry of forges in postern.yaml.
type Config struct {
	Kind         Kind       `json:"kind" enum:"github,gitlab" doc:"The kind of server; GitHub Enterprise is github too"`
	APIURL       string     `json:"apiURL,omitempty" doc:"The root of the REST API; unless set, that of github.com or gitlab.com"`
	Token        secret.Ref `json:"token,omitzero" doc:"The access token"`
	App          App        `json:"app,omitzero" doc:"A GitHub App to act as, in place of a token"`
	Secret       secret.Ref `json:"secret,omitzero" doc:"The webhook's secret, or GitLab's whsec_ signing token; without one, only the sweep finds pull requests"`
	CA           string     `json:"ca,omitempty" path:"true" doc:"A PEM file with further authorities to trust"`
	ArchiveHosts []string   `json:"archiveHosts,omitempty" doc:"Further hosts that a download may be redirected to; they never get the token"`

	CommitStatuses *bool `json:"commitStatuses,omitempty" doc:"Whether to post commit statuses, which on GitLab can hold or fail a pipeline; unless set, true"`
}

// An App is a GitHub App. Its installations are looked up by repo.
type App struct {
	ID         int64      `json:"id" doc:"The App ID"`
	PrivateKey secret.Ref `json:"privateKey" doc:"The App's private key, in PEM"`
}

// Validate reports everything that is wrong, all at once.
func (c Config) Validate() error {
	var p fault.Problems
	switch hasApp := c.App != (App{}); {
	case c.Kind != GitHub && c.Kind != GitLab:
		p.Addf("kind must be github or gitlab, not %q", c.Kind)
	case hasApp && c.Kind == GitLab:
		p.Addf("app is for GitHub; GitLab takes a token")
	case hasApp && !c.Token.IsZero():
		p.Addf("give token or app, not both")
	case hasApp && (c.App.ID <= 0 || c.App.PrivateKey.IsZero()):
		p.Addf("app needs both id and privateKey")
	case !hasApp && c.Token.IsZero():
		p.Addf("token is missing")
	}
	_, err := c.root()
	p.Add("", err)
	for _, host := range c.ArchiveHosts {
		parsed, err := url.Parse("https://" + host)
		p.Require(err == nil && host != "" && parsed.Host == host, "archiveHosts: each entry must be HOST or HOST:PORT")
	}
	return errors.Join(p...)
}

// root is the API's address. Its errors do not quote it, since it may hold a password.
func (c Config) root() (*url.URL, error) {
	address := strings.TrimRight(c.APIURL, "/")
	if address == "" || c.Kind == GitHub && address == "https://github.com" {
		address = map[Kind]string{GitHub: "https://api.github.com", GitLab: "https://gitlab.com"}[c.Kind]
	}
	root, err := url.Parse(address)
	switch {
	case address == "":
		return nil, nil // the kind is wrong, which Validate reports
	case err != nil || root.Host == "" || root.User != nil || root.RawQuery != "" || root.Fragment != "":
		return nil, errors.New("apiURL must look like https://host/path, with no password or query")
	case !isSecure(root):
		return nil, errors.New("apiURL must be https, since it gets the token; http is for loopback only")
	case c.Kind == GitLab && !strings.HasSuffix(root.Path, "/api/v4"):
		root.Path += "/api/v4"
	case c.Kind == GitHub && root.Path == "" && !strings.HasPrefix(root.Host, "api."):
		root.Path = "/api/v3" // Enterprise Server
	}
	return root, nil
}

// downloadHosts adds the host from which GitHub serves archives: codeload.github.com
// for api.github.com, and likewise for Enterprise with its subdomains isolated.
func (c Config) downloadHosts(root *url.URL) []string {
	hosts := append([]string{root.Host}, c.ArchiveHosts...)
	if c.Kind == GitHub {
		hosts = append(hosts, "codeload."+strings.TrimPrefix(root.Host, "api."))
	}
	return hosts
}

// isSecure reports whether a token may be sent to an address.
func isSecure(address *url.URL) bool {
	return address.Scheme == "https" || address.Scheme == "http" && tlsconfig.IsLoopback(address.Hostname())
}
