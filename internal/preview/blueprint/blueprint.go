// Package blueprint describes how an application's environments are made, as the blueprints of postern.yaml.
// Start at Blueprint. request.go gives an environment its ID, namespace and variables, and options.go its plan's options.
package blueprint

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/inspect"
	"postern.dev/postern/internal/kube/ready"
	"postern.dev/postern/internal/preview/forge/trigger"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/plan"
)

// The lifetimes of a blueprint that gives none.
const (
	DefaultTTL    = 72 * time.Hour
	DefaultMaxTTL = 30 * 24 * time.Hour
)

// A Blueprint says where an application's manifests are and how its
// environments differ from them. The zero value serves requests that name none.
type Blueprint struct {
	Forge        string      `json:"forge,omitempty" doc:"the entry of forges that hosts the repository"`
	Repo         string      `json:"repo,omitempty" doc:"the repository whose pull requests get environments, as OWNER/NAME"`
	ManifestRepo string      `json:"manifestRepo,omitempty" doc:"a separate repository on that forge that holds the manifests, as OWNER/NAME"`
	Ref          string      `json:"ref,omitempty" doc:"the branch, tag or commit of manifestRepo; unless set, its default branch"`
	Path         string      `json:"path,omitempty" doc:"the manifests' file or folder in the repository; unless set, its root"`
	Exclude      []string    `json:"exclude,omitempty" doc:"patterns for files and folders under path to pass over"`
	Helm         source.Helm `json:"helm,omitzero" doc:"how Helm charts are rendered"`
	Shared       []string    `json:"shared,omitempty" path:"true" doc:"local files and folders of CRDs, kro definitions and singletons that the environments share"`
	Cluster      string      `json:"cluster,omitempty" doc:"the entry of clusters to deploy to; unless set, Postern's own"`

	PullRequests trigger.Rules `json:"pullRequests,omitzero" doc:"which pull requests get an environment"`

	Namespace     string            `json:"namespace,omitempty" doc:"a template for the namespace's name, to which a hash is added; unless set, pr-{{ postern.id }}"`
	Vars          map[string]string `json:"vars,omitempty" doc:"values for variables that a request does not give"`
	Settable      []string          `json:"settable,omitempty" doc:"the entries of vars that the set command may change for one environment"`
	BareVariables bool              `json:"bareVariables,omitempty" doc:"also fill in known variables that lack the prefix, such as {{ sha }}"`
	Image         string            `json:"image,omitempty" doc:"a template for the variable postern.image"`
	Images        map[string]string `json:"images,omitempty" doc:"for an image's name in the manifests, a template for the image to run in its place"`
	Patches       []plan.Patch      `json:"patches,omitempty" doc:"edits to objects, by kind and name"`

	Labels          map[string]string `json:"labels,omitempty" doc:"labels for the namespace and every object"`
	Annotations     map[string]string `json:"annotations,omitempty" doc:"annotations for the namespace and every object"`
	NamespaceLabels map[string]string `json:"namespaceLabels,omitempty" doc:"labels for the namespace alone, such as a Pod Security level"`

	AllowedKinds []string `json:"allowedKinds,omitempty" doc:"kinds that a pull request may hold besides the ordinary ones, each as Kind or Kind.group"`
	Drop         []string `json:"drop,omitempty" doc:"objects to leave out, each as Kind, Kind.group or Kind/name; a name may hold * and ?"`
	Grantable    []Grant  `json:"grantable,omitempty" doc:"the most that a pull request's Roles may grant; unless set, reading workloads and Services, and writing ConfigMaps and Leases"`

	Children inspect.Scope `json:"children,omitzero" doc:"where kro may put an instance's children, besides the environment's namespace"`

	ResourceQuota map[string]any `json:"resourceQuota,omitempty" doc:"the spec of a ResourceQuota for each namespace"`
	LimitRange    map[string]any `json:"limitRange,omitempty" doc:"the spec of a LimitRange for each namespace"`
	NetworkPolicy map[string]any `json:"networkPolicy,omitempty" doc:"the spec of a NetworkPolicy for each namespace"`

	CopySecrets        []string `json:"copySecrets,omitempty" doc:"Secrets to copy from Postern's namespace into each environment"`
	CopySecretsToForks bool     `json:"copySecretsToForks,omitempty" doc:"copy them for pull requests from forks too"`
	ImagePullSecrets   []string `json:"imagePullSecrets,omitempty" doc:"Secrets, usually copied ones, that every pod pulls its images with"`

	TTL             metav1.Duration `json:"ttl,omitzero" doc:"how long an environment lives after its last push; unless set, 72h"`
	MaxTTL          metav1.Duration `json:"maxTTL,omitzero" doc:"the longest life that a request may ask for; unless set, 720h, or ttl if that is longer"`
	MaxEnvironments int             `json:"maxEnvironments,omitempty" doc:"the most environments that may be live at once; unless set, any number"`

	Links map[string]Link `json:"links,omitempty" doc:"environments of other blueprints whose address this one gets as variables, by name"`
	Sleep Sleep           `json:"sleep,omitzero" doc:"when an environment's workloads are stopped; unless set, only on request"`

	Grace ready.Grace `json:"grace,omitzero" doc:"how long each kind of trouble may last before an environment has failed"`
	URL   URL         `json:"url,omitzero" doc:"where an environment's URL comes from"`
}

// A Grant is one RBAC rule.
type Grant struct {
	APIGroups     []string `json:"apiGroups" doc:"API groups; the core group is the empty string"`
	Resources     []string `json:"resources" doc:"resources, such as pods or pods/log"`
	Verbs         []string `json:"verbs" doc:"verbs, such as get"`
	ResourceNames []string `json:"resourceNames,omitempty" doc:"the only objects that it covers"`
}

// URL says how an environment is reached.
type URL struct {
	Host    string        `json:"host,omitempty" doc:"a template for the environment's host name, which replaces those of its Ingresses and routes"`
	Ingress string        `json:"ingress,omitempty" doc:"the Ingress whose host or address is the URL's"`
	Route   string        `json:"route,omitempty" doc:"the HTTPRoute whose host is the URL's"`
	Service string        `json:"service,omitempty" doc:"the LoadBalancer Service whose address is the URL's"`
	Output  string        `json:"output,omitempty" doc:"the status field of a kro instance that holds the URL or its host, as FIELD or Kind/name:FIELD"`
	Scheme  string        `json:"scheme,omitempty" enum:"http,https" doc:"the URL's scheme; unless set, https where the Ingress has TLS or the port is 443"`
	Port    int32         `json:"port,omitempty" doc:"the URL's port"`
	Path    string        `json:"path,omitempty" doc:"the URL's path"`
	Expose  *plan.Expose  `json:"expose,omitempty" doc:"turn LoadBalancers into ClusterIP, and put one Service behind a generated Ingress at host"`
	Protect *plan.Protect `json:"protect,omitempty" doc:"the TLS and login of every host, which a pull request cannot change"`
}

// Lifetime is how long an environment lives after a push. Zero asks for the default.
func (b Blueprint) Lifetime(requested time.Duration) (time.Duration, error) {
	longest := b.LongestLifetime()
	switch {
	case requested < 0:
		return 0, fault.Invalid.Errorf("ttl: %s is negative", requested)
	case requested > longest:
		return 0, fault.Invalid.Errorf("ttl: %s is longer than the maximum, %s", requested, longest)
	case requested > 0:
		return requested, nil
	case b.TTL.Duration > 0:
		return b.TTL.Duration, nil
	}
	return min(DefaultTTL, longest), nil
}

// LongestLifetime is MaxTTL, or its default.
func (b Blueprint) LongestLifetime() time.Duration {
	if b.MaxTTL.Duration == 0 {
		return max(DefaultMaxTTL, b.TTL.Duration)
	}
	return b.MaxTTL.Duration
}
