package plan

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"postern.dev/postern/internal/document/lazy"
)

const (
	variablePrefix = "postern."
	secretPrefix   = "secret."
	// maxExpansion bounds the text that variables add to one plan.
	maxExpansion = 8 << 20
)

var placeholder = lazy.Regexp(`\{\{([^{}]*)\}\}`)

// Variables fill in {{ postern.NAME }}. A value only ever becomes part of the
// string that named it, unless that string is just {{ postern.NAME | int }}.
// An unknown name is an error. Any other {{ ... }} stays as it is.
type Variables struct {
	Values map[string]string
	// Defaults fill in the names that Values lacks, and never without the prefix.
	Defaults map[string]string `json:"-"`
	// Bare also fills in {{ NAME }}, for the names in Values.
	Bare bool
	// Secret, if set, gives the value of {{ postern.secret.NAME }}, unless Values has that name.
	Secret func(name string) (string, error) `json:"-"`
}

// Text fills in the variables of one string.
func (v Variables) Text(template string) (string, error) {
	return (&expander{variables: v}).text(template)
}

// Host fills in the variables of a host name, as for [Options.Host].
func (v Variables) Host(template string) (string, error) {
	return expandHost(template, &expander{variables: v})
}

// Expand returns a copy of a JSON object with the variables of its keys and
// strings filled in.
func (v Variables) Expand(content map[string]any) (map[string]any, error) {
	expanded, err := (&expander{variables: v}).object(content)
	if err != nil {
		return nil, err
	}
	return expanded, nil
}

// An expander fills in variables, and counts the bytes that they add.
type expander struct {
	variables Variables
	added     int
}

// A fieldError is a bad value. Each caller up the recursion puts its own key in front of the path.
type fieldError struct {
	path string
	err  error
}

// Field is exported because callers outside the package find it through an interface, to name the line at fault.
func (e *fieldError) Field() string { return strings.TrimPrefix(e.path, ".") }

func (e *fieldError) Error() string { return e.Field() + ": " + e.err.Error() }

func keySegment(key string) string {
	if strings.ContainsAny(key, "./") {
		return "[" + key + "]"
	}
	return "." + key
}

func (e *expander) object(content fields) (fields, *fieldError) {
	expanded := make(fields, len(content))
	var first *fieldError
	for key, value := range content {
		// Maps have no order, so the least path is reported, to be the same each time.
		if problem := e.entry(expanded, key, value); problem != nil {
			problem.path = keySegment(key) + problem.path
			if first == nil || problem.path < first.path {
				first = problem
			}
		}
	}
	return expanded, first
}

func (e *expander) entry(into fields, key string, value any) (problem *fieldError) {
	key, err := e.text(key)
	if err != nil {
		return &fieldError{err: err}
	}
	if _, taken := into[key]; taken {
		return &fieldError{err: errors.New("two keys are the same once their variables are filled in")}
	}
	into[key], problem = e.value(value)
	return problem
}

func (e *expander) value(value any) (any, *fieldError) {
	switch typed := value.(type) {
	case fields:
		return e.object(typed)
	case []any:
		expanded := make([]any, len(typed))
		for i, element := range typed {
			var problem *fieldError
			if expanded[i], problem = e.value(element); problem != nil {
				problem.path = fmt.Sprintf("[%d]%s", i, problem.path)
				return nil, problem
			}
		}
		return expanded, nil
	case string:
		if !strings.Contains(typed, "{{") {
			return value, nil
		}
		expanded, err := e.scalar(typed)
		if err != nil {
			return nil, &fieldError{err: err}
		}
		return expanded, nil
	case int:
		return int64(typed), nil
	case float64:
		if typed == math.Trunc(typed) && math.Abs(typed) < 1<<53 {
			return int64(typed), nil
		}
		return value, nil
	case nil, bool, int64, json.Number:
		return value, nil
	}
	return nil, &fieldError{err: fmt.Errorf("a %T is not a JSON value", value)}
}

// scalar fills in a string's variables. A lone {{ postern.NAME | int }} gives a number.
func (e *expander) scalar(template string) (any, error) {
	if placeholder().FindString(template) != template {
		return e.text(template)
	}
	name, filter, ours := e.parse(template)
	if !ours || filter != "int" {
		return e.text(template)
	}

	value, err := e.lookUp(name)
	if err != nil {
		return nil, err
	}
	n, err := strconv.ParseInt(value, 10, 64)
	if err != nil {
		return nil, fmt.Errorf("the variable %s%s is not a whole number", variablePrefix, name)
	}
	return n, nil
}

func (e *expander) text(template string) (string, error) {
	if !strings.Contains(template, "{{") {
		return template, nil
	}
	var err error
	expanded := placeholder().ReplaceAllStringFunc(template, func(match string) (value string) {
		name, filter, ours := e.parse(match)
		switch {
		case !ours || err != nil:
			return match
		case filter == "int":
			err = errors.New(`"| int" makes a number, so it must be the whole value`)
		case filter != "":
			err = fmt.Errorf(`unknown filter %q; the only one is "int"`, filter)
		default:
			value, err = e.lookUp(name)
		}
		return value
	})
	return expanded, err
}

func (e *expander) parse(match string) (name, filter string, ours bool) {
	name, filter, _ = strings.Cut(match[2:len(match)-2], "|")
	name, ours = strings.CutPrefix(strings.TrimSpace(name), variablePrefix)
	filter = strings.TrimSpace(filter)
	if _, known := e.variables.Values[name]; e.variables.Bare && known && (filter == "" || filter == "int") {
		ours = true
	}
	return name, filter, ours
}

// madeFrom gives, for each variable, the field of an environment's request or blueprint that it comes from.
var madeFrom = map[string]string{
	"repo": "repo", "repoName": "repo", "pr": "pr", "key": "key", "sha": "sha", "shortSha": "sha", "branch": "branch", "branchSlug": "branch",
	"blueprint": "blueprint", "host": "url.host", "url": "url.host",
}

func (e *expander) lookUp(name string) (string, error) {
	value, known := e.variables.Values[name]
	if !known {
		value, known = e.variables.Defaults[name]
	}
	secretName, isSecret := strings.CutPrefix(name, secretPrefix)
	switch {
	case !known && isSecret && e.variables.Secret != nil:
		var err error
		if value, err = e.variables.Secret(secretName); err != nil {
			return "", fmt.Errorf("%s%sNAME: %w", variablePrefix, secretPrefix, err)
		}
	case !known && len(e.variables.Values) == 0:
		return "", fmt.Errorf("unknown variable %q; none is set here", variablePrefix+name)
	case !known && madeFrom[name] != "":
		return "", fmt.Errorf("unknown variable %q; no %s was given", variablePrefix+name, madeFrom[name])
	case !known:
		return "", fmt.Errorf("unknown variable %q; those with a value are %s",
			variablePrefix+name, strings.Join(sortedKeys(e.variables.Values), ", "))
	}

	e.added += len(value)
	if e.added > maxExpansion {
		return "", fmt.Errorf("variables add more than %d MiB", maxExpansion>>20)
	}
	return value, nil
}
