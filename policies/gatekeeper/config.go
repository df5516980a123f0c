package gatekeeper

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/gatekeeper/internal/provider"
	"postern.dev/postern/policies/internal/decode"
)

// config is what Gatekeeper's Config, SyncSet and Provider objects amount to.
type config struct {
	// exclusions are globs of the namespaces that no constraint judges.
	exclusions map[policies.Point][]string
	// synced are the kinds that Gatekeeper would replicate.
	synced []policies.Need
	// unmutated are globs of the namespaces that no mutator edits.
	unmutated []string
	providers provider.Providers
}

// configReason is why a policy skips a request in an excluded namespace.
const configReason = "Gatekeeper's Config"

// processPoints gives the enforcement points of each process that a Config can name.
var processPoints = map[string][]policies.Point{
	"webhook": {policies.AtAdmission, policies.AtCheck},
	"audit":   {policies.AtScan},
	match.Any: {policies.AtAdmission, policies.AtCheck, policies.AtScan},
}

func (c *config) add(doc document.Document) error {
	var spec struct {
		Match []struct{ ExcludedNamespaces, Processes []string }
		Sync  struct{ SyncOnly []schema.GroupVersionKind }
		GVKs  []schema.GroupVersionKind
	}
	if err := decode.Loosely(doc.Object().Object["spec"], &spec); err != nil {
		return doc.Errorf("%s: %v", doc.Object().GetKind(), err)
	}
	for _, entry := range spec.Match {
		for _, process := range entry.Processes {
			if process == "mutation-webhook" || process == match.Any {
				c.unmutated = append(c.unmutated, entry.ExcludedNamespaces...)
			}
			for _, point := range processPoints[process] {
				c.exclusions[point] = append(c.exclusions[point], entry.ExcludedNamespaces...)
			}
		}
	}
	for _, kind := range slices.Concat(spec.Sync.SyncOnly, spec.GVKs) {
		c.synced = append(c.synced, policies.Need{kind})
	}
	return nil
}

func (c *config) excludes(request *policies.Request) bool {
	return isIn(c.exclusions[request.Point], request)
}

func (c *config) excludesFromMutation(request *policies.Request) bool {
	return isIn(c.unmutated, request)
}

func isIn(namespaces []string, request *policies.Request) bool {
	namespace := request.EffectiveNamespace()
	return namespace != "" && match.AnyGlob(namespaces, namespace)
}

func (c *config) addProvider(doc document.Document, settings policies.ExternalData) (err error) {
	var spec provider.Spec
	if err := decodeSpec(doc, &spec); err != nil {
		return err
	}
	name := doc.Object().GetName()
	if c.providers[name] != nil {
		return errors.New("another Provider has that name")
	}
	c.providers[name], err = provider.New(name, spec, settings)
	return err
}

// missingProviders only warns, since a policy says itself what a provider's failure means.
func (c *config) missingProviders(asker document.Document, names ...string) (notices policies.Notices) {
	for _, name := range names {
		if _, err := c.providers.Find(name); err != nil {
			notices = append(notices, policies.Warning(asker, fmt.Sprintf("%s: %v, so every call to it fails", describe(asker), err)))
		}
	}
	return notices
}
