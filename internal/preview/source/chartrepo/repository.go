package chartrepo

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"

	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/config/tlsconfig"
	"postern.dev/postern/internal/fault"
)

const maxChartName = 250

var chartName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*$`)

// A Repository is a prefix of the addresses that may be called, and how to call them.
type Repository struct {
	URL      string     `json:"url" doc:"an https://, http:// or oci:// address; all that is under it is allowed"`
	Name     string     `json:"name,omitempty" doc:"the name by which a chart may refer to it, as @NAME"`
	Mirror   string     `json:"mirror,omitempty" doc:"an address to fetch from in its place"`
	Username string     `json:"username,omitempty" doc:"the user to log in as"`
	Password secret.Ref `json:"password,omitzero" doc:"that user's password or token"`
	CA       string     `json:"ca,omitempty" path:"true" doc:"a PEM file with further authorities to trust"`
}

// SetShorthand lets a configuration give a repository as its address alone.
func (r *Repository) SetShorthand(address string) { r.URL = address }

// Validate reports everything that is wrong. It quotes no address, since one may hold a password.
func (r Repository) Validate() error {
	var p fault.Problems
	called, err := parseAddress(r.URL)
	p.Add("url", err)
	if r.Mirror != "" {
		called, err = parseAddress(r.Mirror)
		p.Add("mirror", err)
	}
	p.Require((r.Username == "") == r.Password.IsZero(), "give both username and password, or neither")
	if err == nil && called.Scheme == "http" && !tlsconfig.IsLoopback(called.Hostname()) {
		p.Require(r.Password.IsZero(), "a password needs https; http is for loopback only")
	}
	return errors.Join(p...)
}

// A Chart names a published chart.
type Chart struct {
	Repository string `json:"repository" doc:"the address of its repository"`
	Name       string `json:"name" doc:"its name there"`
	Version    string `json:"version" doc:"its version, or a range of which the highest is taken"`
}

// Validate reports what is wrong with the chart's name or repository.
func (c Chart) Validate() error {
	if len(c.Name) > maxChartName || !chartName.MatchString(c.Name) {
		return fault.Invalid.Errorf("%.80q is not a chart's name", c.Name)
	}
	if _, isAlias := c.alias(); isAlias {
		return nil
	}
	if _, err := parseAddress(c.Repository); err != nil {
		return fault.Invalid.Errorf("its repository %w", err)
	}
	return nil
}

// alias gives NAME for a repository that is written as @NAME or alias:NAME.
func (c Chart) alias() (string, bool) {
	if name, found := strings.CutPrefix(c.Repository, "@"); found {
		return name, true
	}
	return strings.CutPrefix(c.Repository, "alias:")
}

func parseAddress(text string) (*url.URL, error) {
	address, err := url.Parse(strings.TrimRight(text, "/"))
	switch {
	case err != nil || address.Host == "" || address.Scheme != "https" && address.Scheme != "http" && address.Scheme != "oci":
		return nil, errors.New("must start with https://, http:// or oci://, and a host")
	case address.User != nil || address.RawQuery != "" || address.Fragment != "" || !isPlainPath(address.Path):
		return nil, errors.New("must have no password, query or '..' in it")
	}
	return address, nil
}

// isPlainPath refuses a path that a server could resolve to somewhere outside the prefix that it starts with.
func isPlainPath(name string) bool {
	name = strings.TrimSuffix(name, "/")
	return name == "" || path.Clean(name) == name && !strings.ContainsAny(name, `\;%`)
}

// under gives the part of an address's path that follows a prefix, which ends only between two segments.
func under(prefix string, address *url.URL) (rest string, found bool) {
	root, err := parseAddress(prefix)
	if err != nil || root.Scheme != address.Scheme || !strings.EqualFold(root.Host, address.Host) {
		return "", false
	}
	rest, found = strings.CutPrefix(address.Path, root.Path)
	return rest, found && (rest == "" || rest[0] == '/') && (root.Path == "" || isPlainPath(address.Path))
}

// closest finds the repository with the longest prefix that covers an address.
func closest(allowed []Repository, address *url.URL, prefixOf func(Repository) string) (best Repository, rest string, found bool) {
	for _, repository := range allowed {
		if after, covers := under(prefixOf(repository), address); covers && (!found || len(after) < len(rest)) {
			best, rest, found = repository, after, true
		}
	}
	return best, rest, found
}

// Allows reports whether one of the repositories covers a chart's.
func Allows(allowed []Repository, chart Chart) bool {
	_, _, err := locate(allowed, chart)
	return err == nil
}

// locate gives the address to call for a chart's repository, and the entry that allows it.
func locate(allowed []Repository, chart Chart) (*url.URL, Repository, error) {
	if name, isAlias := chart.alias(); isAlias {
		for _, repository := range allowed {
			if repository.Name == name && name != "" {
				address, err := parseAddress(repository.called())
				return address, repository, err
			}
		}
		return nil, Repository{}, notAllowed(chart.Repository, fmt.Sprintf("{name: %.80q, url: ADDRESS}", name))
	}

	written, err := parseAddress(chart.Repository)
	if err != nil {
		return nil, Repository{}, err
	}
	repository, rest, found := closest(allowed, written, func(r Repository) string { return r.URL })
	if !found {
		return nil, Repository{}, notAllowed(written.String(), "url: "+written.String())
	}
	address, err := parseAddress(repository.called())
	if err != nil {
		return nil, Repository{}, err
	}
	address.Path += rest
	return address, repository, nil
}

// called is the prefix that requests go to.
func (r Repository) called() string {
	if r.Mirror != "" {
		return r.Mirror
	}
	return r.URL
}

func notAllowed(what, line string) error {
	return fault.Invalid.Errorf("%.300s is not allowed; to allow it, add this line to the blueprint's helm.repositories: - %.300s", what, line)
}
