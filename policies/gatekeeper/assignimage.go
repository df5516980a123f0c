package gatekeeper

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"postern.dev/postern/internal/document/lazy"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/gatekeeper/internal/location"
)

// An image is a reference in the three parts that AssignImage can replace. The tag has its ":" or "@", and includes a digest.
type image struct{ domain, path, tag string }

func (m *mutator) readAssignImage(raw json.RawMessage, _ *config) error {
	var parameters struct {
		AssignDomain string     `json:"assignDomain"`
		AssignPath   string     `json:"assignPath"`
		AssignTag    string     `json:"assignTag"`
		PathTests    []pathTest `json:"pathTests"`
	}
	if err := decodeParameters(raw, &parameters); err != nil {
		return err
	}
	switch {
	case m.claim.Location.Last().Items:
		return errors.New("location: it must end at a field that holds an image")
	case m.claim.Location.EndsAtKey():
		return errEditsKey
	}
	parts := image{parameters.AssignDomain, parameters.AssignPath, parameters.AssignTag}
	if err := parts.check(); err != nil {
		return err
	}
	m.claim.End = location.String
	m.change = func(*policies.Request) location.Change { return parts.replaceIn }
	return m.readPathTests(parameters.PathTests)
}

var (
	imageDomain = lazy.Regexp(`^(localhost|\w[\w-]*\.[\w.-]*\w)(:\d+)?$`)
	imagePath   = lazy.Regexp(`^[a-z\d]+(([./_]|__|-+)[a-z\d]+)*$`)
	imageTag    = lazy.Regexp(`^(:\w[\w.-]{0,127}|@[[:alpha:]][[:alnum:]]*([-_+.][[:alpha:]][[:alnum:]]*)*:[[:xdigit:]]{32,})$`)
)

func (i image) check() error {
	switch {
	case i == image{}:
		return errors.New("it needs assignDomain, assignPath or assignTag")
	case i.domain != "" && !imageDomain().MatchString(i.domain):
		return fmt.Errorf("assignDomain: %q is not localhost or a name with a dot, with or without a port", i.domain)
	case i.path != "" && !imagePath().MatchString(i.path):
		return fmt.Errorf("assignPath: %q is not the path of an image, such as team/web", i.path)
	case i.tag != "" && !imageTag().MatchString(i.tag):
		return fmt.Errorf("assignTag: %q is not a tag that starts with : or a digest that starts with @", i.tag)
	case i.domain == "" && parseImage(i.path).domain != "":
		return fmt.Errorf("assignPath: %q would be read as having a domain, so set assignDomain too", i.path)
	}
	return nil
}

// parseImage takes a reference as it is written, and fills in no default registry or tag.
func parseImage(reference string) (i image) {
	if first, rest, found := strings.Cut(reference, "/"); found && (first == "localhost" || strings.ContainsAny(first, ".:")) {
		i.domain, reference = first, rest
	}
	i.path = reference
	if start := strings.IndexAny(reference, ":@"); start >= 0 {
		i.path, i.tag = reference[:start], reference[start:]
	}
	return i
}

// replaceIn puts the parts that are set into a reference.
func (i image) replaceIn(value any, exists bool) (any, error) {
	reference, isText := value.(string)
	if exists && !isText {
		return nil, errNotText
	}
	if _, _, pending := cutPlaceholder(reference); pending {
		return nil, errors.New("an Assign takes it from a provider, which is asked only after every mutator has run")
	}
	old := parseImage(reference)
	replaced := cmp.Or(i.path, old.path) + cmp.Or(i.tag, old.tag)
	if domain := cmp.Or(i.domain, old.domain); domain != "" {
		return domain + "/" + replaced, nil
	}
	return replaced, nil
}

var errNotText = errors.New("it is not a string")
