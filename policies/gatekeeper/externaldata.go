package gatekeeper

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"postern.dev/postern/policies"
	"postern.dev/postern/policies/gatekeeper/internal/location"
	"postern.dev/postern/policies/gatekeeper/internal/provider"
)

// externalData says how a mutator asks a provider for its value.
type externalData struct {
	Provider      string `json:"provider"`
	DataSource    string `json:"dataSource"`
	FailurePolicy string `json:"failurePolicy"`
	Default       string `json:"default"`
}

// The values of dataSource and of failurePolicy that are not the default.
const (
	fromUsername = "Username"
	ignore       = "Ignore"
	useDefault   = "UseDefault"
)

// A lookup is a mutator's use of a provider. While the mutators take their turns it leaves a placeholder for each value.
// When they have settled it asks once, so the provider sees only keys that are still wanted, and never its own answers.
type lookup struct {
	externalData
	id        string
	providers provider.Providers
}

// placeholderMark starts a placeholder, and a lookup's id, a space and the key follow it. It is random so that no object can hold it.
var placeholderMark = rand.Text()

func cutPlaceholder(text string) (id, key string, found bool) {
	if rest, marked := strings.CutPrefix(text, placeholderMark); marked {
		return strings.Cut(rest, " ")
	}
	return "", "", false
}

func (m *mutator) assignFromProvider(source externalData, settings *config) error {
	if err := source.check(); err != nil {
		return fmt.Errorf("assign: externalData: %w", err)
	}
	l := &lookup{externalData: source, id: rand.Text(), providers: settings.providers}
	m.provider, m.claim.End = source.Provider, location.Scalar
	m.change, m.policy.Finish = l.leavePlaceholder, l
	return nil
}

func (e externalData) check() error {
	switch {
	case e.Provider == "":
		return errors.New("it names no provider")
	case !slices.Contains([]string{"", "ValueAtLocation", fromUsername}, e.DataSource):
		return fmt.Errorf("dataSource: %q is not ValueAtLocation or Username", e.DataSource)
	case !slices.Contains([]string{"", "Fail", ignore, useDefault}, e.FailurePolicy):
		return fmt.Errorf("failurePolicy: %q is not Fail, Ignore or UseDefault", e.FailurePolicy)
	case e.FailurePolicy == useDefault && e.Default == "":
		return errors.New("failurePolicy is UseDefault, but there is no default")
	}
	return nil
}

// leavePlaceholder takes a value that is there as the key whatever the data source, as Gatekeeper does.
func (l *lookup) leavePlaceholder(request *policies.Request) location.Change {
	return func(old any, exists bool) (any, error) {
		key, isText := old.(string)
		switch _, earlierKey, pending := cutPlaceholder(key); {
		case exists && !isText:
			return nil, errNotText
		case pending:
			key = earlierKey
		case !exists && l.DataSource == fromUsername:
			key = request.Username
		}
		return placeholderMark + l.id + " " + key, nil
	}
}

// Run replaces the lookup's placeholders.
func (l *lookup) Run(ctx context.Context, request *policies.Request) (policies.Result, error) {
	edited := request.Copy("object")
	places := map[string][]func(string){}
	l.findPlaceholders(edited, places)
	if len(places) == 0 {
		return policies.Result{}, nil
	}

	keys := slices.Sorted(maps.Keys(places))
	items, askErr := l.ask(ctx, keys)
	for _, key := range keys {
		value, err := l.valueOf(key, items)
		switch err = cmp.Or(askErr, err); {
		case err == nil:
		case l.FailurePolicy == ignore:
			value = key
		case l.FailurePolicy == useDefault:
			value = l.Default
		default:
			return policies.Result{}, err
		}
		for _, set := range places[key] {
			set(value)
		}
	}
	return policies.Result{Object: edited}, nil
}

// findPlaceholders adds, under its key, a function that replaces each.
func (l *lookup) findPlaceholders(value any, places map[string][]func(string)) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			l.findPlaceholders(item, places)
		}
	case map[string]any:
		for name, member := range value {
			text, _ := member.(string)
			if id, key, _ := cutPlaceholder(text); id == l.id {
				places[key] = append(places[key], func(answer string) { value[name] = answer })
			}
			l.findPlaceholders(member, places)
		}
	}
}

func (l *lookup) ask(ctx context.Context, keys []string) (map[string]provider.Item, error) {
	asked, err := l.providers.Find(l.Provider)
	if err != nil {
		return nil, err
	}
	response, err := asked.Ask(ctx, keys)
	switch {
	case err != nil:
		return nil, err
	case strings.TrimSpace(response.SystemError) != "":
		return nil, fmt.Errorf("provider %s: %s", l.Provider, response.SystemError)
	case !response.Idempotent:
		return nil, fmt.Errorf("provider %s does not say that its answer is idempotent", l.Provider)
	}
	items := map[string]provider.Item{}
	for _, item := range response.Items {
		items[item.Key] = item
	}
	return items, nil
}

func (l *lookup) valueOf(key string, items map[string]provider.Item) (string, error) {
	item := items[key]
	if item.Error != "" {
		return "", fmt.Errorf("provider %s: %q: %s", l.Provider, key, item.Error)
	}
	var value *string
	if json.Unmarshal(item.Value, &value) != nil || value == nil {
		return "", fmt.Errorf("provider %s gave no string for %q", l.Provider, key)
	}
	return *value, nil
}
