package gatekeeper

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/internal/decode"
)

// config is what Gatekeeper's Config and SyncSet objects amount to.
type config struct {
	// exclusions are globs of the namespaces that no constraint judges.
	exclusions map[policies.Point][]string
	// synced are the kinds that Gatekeeper would replicate.
	synced []policies.Need
}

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
	namespace := request.EffectiveNamespace()
	return namespace != "" && match.AnyGlob(c.exclusions[request.Point], namespace)
}
