package policies

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/policies/internal/decode"
)

// An Exception excuses some requests from some policies or capabilities, until it expires.
type Exception struct {
	Name string `json:"name"`
	// Policies are globs over the names of policies, constraints and capabilities.
	Policies []string    `json:"policies"`
	Rules    match.Rules `json:"match"`
	// Containers and Images are globs. With either, only the containers that pass both are excused.
	Containers []string  `json:"containers,omitempty"`
	Images     []string  `json:"images,omitempty"`
	Reason     string    `json:"reason"`
	Expires    time.Time `json:"expires"`
	File       string    `json:"file"`
	Line       int       `json:"line,omitempty"`

	// Namespace, if set, is the only one whose objects it excuses.
	Namespace string `json:"namespace,omitempty"`

	matcher match.Matcher
}

// Names reports whether the exception is for a policy.
func (e *Exception) Names(policy string) bool { return match.AnyGlob(e.Policies, policy) }

// Covers reports whether the exception is in force for a request. One that cannot be tested excuses nothing.
func (e *Exception) Covers(request *match.Attributes, now time.Time) bool {
	if !now.Before(e.Expires) || !Reaches(e.Namespace, request) {
		return false
	}
	covered, _ := e.matcher.Matches(request.Latest())
	return covered
}

// Reaches reports whether what is confined to a namespace, or for "" to none, bears on a request.
// The Namespace object itself is the cluster's.
func Reaches(namespace string, request *match.Attributes) bool {
	return namespace == "" || request.Namespace == namespace && !request.IsNamespace()
}

type exceptionSpec struct {
	Name       string      `json:"name"`
	Policy     string      `json:"policy"`
	Policies   []string    `json:"policies"`
	Match      match.Rules `json:"match"`
	Containers []string    `json:"containers"`
	Images     []string    `json:"images"`
	Reason     string      `json:"reason"`
	Expires    string      `json:"expires"`
}

// Exceptions is the dialect of Postern's own Exception, written as an object or as data.
var Exceptions = Dialect{
	Reads: func(doc document.Document) bool { return Group(doc) == "postern.dev" },
	Compile: func(content Content, _ Settings) (Set, error) {
		var set Set
		var errs []error
		for _, doc := range content.Documents {
			exception, err := readException(doc)
			errs = append(errs, err)
			if content.Confined[doc.File] {
				exception.Namespace = doc.Object().GetNamespace()
				exception.Name = exception.Namespace + "/" + exception.Name
			}

			// A field that strayed from spec may have been meant to narrow the exception, so it excuses nothing.
			unknown := UnknownFields[json.RawMessage](doc)
			set.Notices = append(set.Notices, unknown...)
			if len(unknown) == 0 {
				set.Exceptions = append(set.Exceptions, exception)
			}
		}
		listed, err := exceptionsInData(content.Data)
		set.Exceptions = append(set.Exceptions, listed...)
		return set, errors.Join(append(errs, err)...)
	},
}

func readException(doc document.Document) (Exception, error) {
	kind, name := doc.Object().GroupVersionKind(), doc.Object().GetName()
	switch {
	case kind.Kind != "Exception":
		return Exception{}, doc.Errorf("%s %s is not supported: the only kind in postern.dev is Exception", kind.Kind, name)
	case kind.Version != "v1":
		return Exception{}, doc.Errorf("Exception has format %s, and this Postern reads v1", kind.Version)
	}
	exception, err := decodeException(name, doc.Object().Object["spec"])
	if err != nil {
		return Exception{}, doc.Errorf("Exception %s: %v", name, err)
	}
	exception.File, exception.Line = doc.File, doc.Line
	return exception, nil
}

// exceptionsInData reads data.postern.exceptions, which survives tools that drop other YAML from a bundle.
func exceptionsInData(data map[string]any) ([]Exception, error) {
	value := object.Value(data, "postern", "exceptions")
	if value == nil {
		return nil, nil
	}
	items, ok := value.([]any)
	if !ok {
		return nil, errors.New("data.postern.exceptions is not a list")
	}
	exceptions := make([]Exception, len(items))
	for i, item := range items {
		name := fmt.Sprintf("data.postern.exceptions[%d]", i)
		exception, err := decodeException(name, item)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		exception.File = name
		exceptions[i] = exception
	}
	return exceptions, nil
}

func decodeException(name string, value any) (e Exception, err error) {
	spec := exceptionSpec{Name: name}
	if err := decode.Strictly(value, &spec); err != nil {
		return e, err
	}
	e = Exception{Name: spec.Name, Policies: spec.Policies, Rules: spec.Match, Reason: strings.TrimSpace(spec.Reason)}
	e.Containers, e.Images = spec.Containers, spec.Images
	if spec.Policy != "" {
		e.Policies = append(e.Policies, spec.Policy)
	}
	switch {
	case e.Name == "":
		return e, errors.New("it needs a name")
	case len(e.Policies) == 0:
		return e, errors.New("it needs policies: the names that it excuses from")
	case len(e.Rules) == 0:
		return e, errors.New("it needs a match; {} covers everything")
	case e.Containers != nil && len(e.Containers) == 0, e.Images != nil && len(e.Images) == 0:
		return e, errors.New("containers and images must not be empty; leave them out to excuse the whole object")
	case slices.ContainsFunc(e.Rules, namesNobody):
		return e, errors.New("match: users, userGroups and serviceAccounts must not be empty; leave them out to excuse everyone")
	case e.Reason == "":
		return e, errors.New("it needs a reason")
	}
	if e.Expires, err = parseExpiry(spec.Expires); err != nil {
		return e, err
	}
	if e.matcher, err = match.Compile(e.Rules...); err != nil {
		return e, fmt.Errorf("match: %w", err)
	}
	return e, nil
}

// namesNobody is true of a rule with an empty list of who may ask, which everyone would pass.
func namesNobody(rule match.Rule) bool {
	isEmpty := func(list []string) bool { return list != nil && len(list) == 0 }
	return isEmpty(rule.Users) || isEmpty(rule.UserGroups) || isEmpty(rule.ServiceAccounts)
}

// parseExpiry takes a bare date as the start of that day in UTC.
func parseExpiry(text string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if expires, err := time.Parse(layout, text); err == nil {
			return expires, nil
		}
	}
	return time.Time{}, fmt.Errorf("expires: %q is not a date, such as 2027-03-01, or an RFC 3339 time", text)
}
