package bundle

import (
	"context"
	"net/url"
	"strings"

	"postern.dev/postern/internal/config/tlsconfig"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies/builtin"
)

const builtinScheme = "builtin:"

// DefaultSource is what is loaded when no source is named.
const DefaultSource = builtinScheme + "baseline"

// NoSource takes the place of the default, and adds nothing.
const NoSource = builtinScheme + "none"

// A location is where one bundle comes from. Exactly one of local and remote is set.
type location struct {
	// name is safe to show: it has no user name, password or query.
	name   string
	local  func() (Files, error)
	remote remote
	// address tells apart sources that show the same name.
	address string
}

// A remote serves archives, each with a tag that changes when its content does.
type remote interface {
	// download returns a nil archive if the tag is still current.
	download(ctx context.Context, tag string) (archive []byte, newTag string, err error)
}

func (s location) isBuiltin() bool { return strings.HasPrefix(s.name, builtinScheme) }

func parseLocation(text string, token Token) (location, error) {
	s := location{name: text, address: text}
	scheme, _, hasScheme := strings.Cut(text, "://")
	switch {
	case text == "":
		return s, fault.Invalid.Errorf("a policy source is empty")
	case text == NoSource:
		return s, fault.Invalid.Errorf("%s holds nothing: it only turns off the default policies", text)
	case s.isBuiltin():
		folder, ok := builtin.Set(strings.TrimPrefix(text, builtinScheme))
		if !ok {
			return s, fault.Invalid.Errorf("%s is not a built-in set: there are %s, and none", text, strings.Join(builtin.Names(), ", "))
		}
		s.local = func() (Files, error) { return ReadFolder(folder) }
		return s, nil
	case scheme == "cluster" && hasScheme:
		return s, fault.Invalid.Errorf("%s: the cluster's own objects are cluster://, with nothing after it, and only for --policies", text)
	case !hasScheme:
		s.local = func() (Files, error) { return readPath(text) }
		return s, nil
	}

	address, err := url.Parse(text)
	if err != nil || address.Host == "" {
		return s, fault.Invalid.Errorf("a policy source that starts with %s:// is not a valid URL", scheme)
	}
	s.name = scheme + "://" + address.Host + address.Path
	switch {
	case address.User != nil:
		return s, fault.Invalid.Errorf("%s: credentials go in --policy-token, not in the URL", s.name)
	case scheme == "oci":
		s.remote, err = newRegistry(address, token)
	case scheme == "https", scheme == "http" && tlsconfig.IsLoopback(address.Hostname()):
		s.remote = &service{url: text, token: token}
	default:
		return s, fault.Invalid.Errorf("%s: a remote source is https:// or oci://; http:// is for loopback only", s.name)
	}
	return s, err
}

// ReadLocal reads a built-in set, a folder, a .tar.gz bundle or a single file.
func ReadLocal(name string) (Files, error) {
	s, err := parseLocation(name, nil)
	if err != nil {
		return nil, err
	}
	if s.local == nil {
		return nil, fault.Invalid.Errorf("%s: give a folder or a file, not an address", s.name)
	}
	files, err := s.local()
	if err != nil {
		return nil, fault.Invalid.Errorf("%s: %w", name, err)
	}
	return files, nil
}
