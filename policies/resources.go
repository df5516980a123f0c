package policies

import (
	"cmp"
	"errors"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/document"
)

// The API groups of the resources that a bundle may hold as YAML.
const (
	posternGroup     = "postern.dev"
	templatesGroup   = "templates.gatekeeper.sh"
	constraintsGroup = "constraints.gatekeeper.sh"
)

// resources is what the bundles' YAML amounts to.
type resources struct {
	constraints []*Policy
	exceptions  []Exception
	exclusions  map[Point][]string
	synced      []Need
}

// isResource tells what Postern must either understand or refuse from what merely shares its folder.
func isResource(doc document.Document) bool {
	group, _, _ := strings.Cut(doc.Object().GetAPIVersion(), "/") // also if the version was forgotten
	switch group {
	case "test.gatekeeper.sh", "status.gatekeeper.sh", "gator.gatekeeper.sh":
		return false
	case posternGroup:
		return true
	}
	return strings.HasSuffix(group, ".gatekeeper.sh")
}

func compileResources(bundles []*Bundle) (resources, error) {
	r := resources{exclusions: map[Point][]string{}}
	var templateDocs, constraintDocs []document.Document
	var errs []error
	for _, bundle := range bundles {
		for _, doc := range bundle.resources {
			switch doc.Object().GroupVersionKind().Group {
			case "":
				errs = append(errs, doc.Errorf("apiVersion %q is not a group and a version", doc.Object().GetAPIVersion()))
			case templatesGroup:
				templateDocs = append(templateDocs, doc)
			case constraintsGroup:
				constraintDocs = append(constraintDocs, doc)
			default:
				errs = append(errs, r.add(doc))
			}
		}
	}
	templates, err := compileTemplates(templateDocs)
	if err := errors.Join(append(errs, err)...); err != nil {
		return r, err
	}
	r.constraints, err = inParallel(constraintDocs, func(doc document.Document) (*Policy, error) {
		kind := doc.Object().GetKind()
		if templates[kind] == nil {
			return nil, constraintError(doc, errors.New("no ConstraintTemplate defines its kind"))
		}
		return templates[kind].constrain(doc, r.synced)
	})
	if err != nil {
		return r, err
	}
	return r, sortConstraints(r.constraints)
}

func (r *resources) add(doc document.Document) error {
	switch kind := doc.Object().GroupVersionKind().GroupKind(); kind {
	case schema.GroupKind{Group: posternGroup, Kind: "Exception"}:
		exception, err := readException(doc)
		r.exceptions = append(r.exceptions, exception)
		return err
	case schema.GroupKind{Group: "config.gatekeeper.sh", Kind: "Config"}, schema.GroupKind{Group: "syncset.gatekeeper.sh", Kind: "SyncSet"}:
		return r.addConfig(doc)
	default:
		advice := map[string]string{
			"mutations.gatekeeper.sh":    "write the mutation as a patch rule in Rego",
			"externaldata.gatekeeper.sh": "policies cannot call external data providers",
			"expansion.gatekeeper.sh":    "postern check applies Pod policies to workloads by itself",
			posternGroup:                 "the only kind in postern.dev is Exception",
		}
		return doc.Errorf("%s %s is not supported: %s", kind.Kind, doc.Object().GetName(), cmp.Or(advice[kind.Group], "Postern has no use for "+kind.Group))
	}
}

func (r *resources) addConfig(doc document.Document) error {
	var spec struct {
		Match []struct{ ExcludedNamespaces, Processes []string }
		Sync  struct{ SyncOnly []schema.GroupVersionKind }
		GVKs  []schema.GroupVersionKind
	}
	if err := decodeLoosely(doc.Object().Object["spec"], &spec); err != nil {
		return doc.Errorf("%s: %v", doc.Object().GetKind(), err)
	}
	for _, entry := range spec.Match {
		for process, points := range map[string][]Point{"webhook": {AtAdmission, AtCheck}, "audit": {AtScan}} {
			if slices.Contains(entry.Processes, process) || slices.Contains(entry.Processes, "*") {
				for _, point := range points {
					r.exclusions[point] = append(r.exclusions[point], entry.ExcludedNamespaces...)
				}
			}
		}
	}
	for _, kind := range slices.Concat(spec.Sync.SyncOnly, spec.GVKs) {
		r.synced = append(r.synced, Need{kind})
	}
	return nil
}

// inParallel maps documents on every core, and keeps the order of results and errors.
func inParallel[T any](docs []document.Document, compile func(document.Document) (T, error)) ([]T, error) {
	results, errs := make([]T, len(docs)), make([]error, len(docs))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, doc := range docs {
		group.Go(func() error {
			results[i], errs[i] = compile(doc)
			return nil
		})
	}
	return results, errors.Join(group.Wait(), errors.Join(errs...))
}
