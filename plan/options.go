package plan

import (
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/fault"
)

// Options say what environment to plan. They are the operator's, and trusted;
// the objects are not. Only Namespace is required.
//
// Labels, Annotations, Images, Patches, Host, Expose, Protect and Extra take variables.
type Options struct {
	Namespace string
	Variables Variables

	// Labels and Annotations go on the namespace and on every object in it.
	Labels      map[string]string
	Annotations map[string]string
	// NamespaceLabels go on the namespace alone.
	NamespaceLabels map[string]string

	// Scope says whether a cluster serves a kind, and where. It is not asked
	// about kinds that the plan itself defines. If it is nil, Kubernetes' own
	// kinds come from a table and all others are taken to be namespaced.
	Scope func(schema.GroupVersionKind) (Scope, error)
	// AllowedKinds adds to DefaultKinds. Each is Kind.group, or a bare Kind,
	// which stands for that kind in any group.
	AllowedKinds []string
	// Drop removes objects. Each is a kind as in AllowedKinds, or Kind/name, where the name may hold * and ?.
	Drop []string
	// Grantable is the most that a Role may grant. Nil means DefaultGrantable.
	Grantable []rbacv1.PolicyRule

	// Images maps an image's name, without tag or digest, to the image to run.
	Images map[string]string
	// ImagePullSecrets are added to every pod.
	ImagePullSecrets []string
	Patches          []Patch

	// Host replaces the host names of Ingresses and routes.
	Host   string
	Expose *Expose
	// Protect needs Host. Whatever it leaves out is taken from Expose.
	Protect *Protect

	// Upgrades reports whether a chart's upgrade hooks run, in place of its install hooks. If it is nil, none do.
	Upgrades func(chart string) bool

	// Extra objects, such as a ResourceQuota, are added whatever their kind.
	Extra []Object
	// CopiedSecrets are names that the objects may refer to but not take.
	CopiedSecrets []string

	// Shared holds CRDs, kro definitions and singletons. The kinds that it
	// defines are allowed. Its namespaced objects go to SharedNamespace.
	Shared          []Object
	SharedNamespace string
}

// Allows reports whether the objects may be of a kind.
func (o Options) Allows(kind schema.GroupVersionKind) bool {
	catalog := newCatalog(o)
	catalog.addDefinitions(readItems(o.Shared, true, &expander{}, &report{}))
	return catalog.allows(kind)
}

// A Patch edits the objects of one kind. Merge is a strategic merge patch for
// Kubernetes' own workloads, Services and service accounts, and a JSON merge
// patch for other kinds.
type Patch struct {
	Kind  string           `json:"kind" doc:"the kind to patch, as Kind or Kind.group"`
	Name  string           `json:"name,omitempty" doc:"the object to patch; unless set, all of the kind"`
	Merge map[string]any   `json:"merge,omitempty" doc:"fields to merge in, as kubectl patch would"`
	Ops   []map[string]any `json:"ops,omitempty" doc:"a JSON Patch, applied after merge"`
}

// Expose turns LoadBalancer Services into ClusterIP, and puts one Service
// behind a generated Ingress at Options.Host.
type Expose struct {
	Service      string            `json:"service" doc:"the Service to expose"`
	Port         int32             `json:"port,omitempty" doc:"one of the Service's ports; unless set, its first"`
	IngressClass string            `json:"ingressClass,omitempty" doc:"the Ingress's class; unless set, the cluster's default"`
	Annotations  map[string]string `json:"annotations,omitempty" doc:"annotations for the Ingress"`
	TLSSecret    string            `json:"tlsSecret,omitempty" doc:"the Secret that holds the host's certificate"`
}

// expandOptions returns the options with the variables of their labels, annotations and host filled in.
func expandOptions(options Options, variables *expander, report *report) Options {
	options.Labels = expandLabels("labels", options.Labels, variables, report)
	options.NamespaceLabels = expandLabels("namespaceLabels", options.NamespaceLabels, variables, report)
	options.Annotations = expandValues("annotations", options.Annotations, variables, report)

	var err error
	if options.Host, err = expandHost(options.Host, variables); err != nil {
		report.add(fault.Invalid.Errorf("host: %w", err))
	}
	return options
}

func expandValues(option string, templates map[string]string, variables *expander, report *report) map[string]string {
	expanded := make(map[string]string, len(templates))
	for _, key := range sortedKeys(templates) {
		value, err := variables.text(templates[key])
		if err != nil {
			report.add(fault.Invalid.Errorf("%s[%s]: %w", option, key, err))
			continue
		}
		expanded[key] = value
	}
	return expanded
}

func expandLabels(option string, templates map[string]string, variables *expander, report *report) map[string]string {
	labels := expandValues(option, templates, variables, report)
	for _, key := range sortedKeys(labels) {
		if len(content.IsLabelValue(labels[key])) > 0 {
			report.add(fault.Invalid.Errorf("%s[%s]: %q is not a valid value for a label", option, key, labels[key]))
		}
	}
	return labels
}
