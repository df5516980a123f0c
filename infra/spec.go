// Package infra writes what it takes to run a module in production: manifests,
// a Helm chart, a Zarf package or a Lambda deployment.
//
// The templates under chart/ are the only description of the objects. Helm runs
// them for the chart, and this package runs them for every other format. What
// follows from the policies, capabilities and blueprints is derived here, and
// reaches the templates as the files under derived/.
//
// Start at [NewSpec], which does the deriving. [Spec.Chart] and [Spec.Render] are the two ways to the templates.
//
// It is not part of the Go API that Postern promises to keep.
package infra

import (
	"context"
	"math"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/infra/internal/bundled"
	"postern.dev/postern/infra/internal/rbac"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/operator"
)

const installedLabel = "postern.dev/installed"

// A Module is everything that an install is derived from.
type Module struct {
	Config            *config.Config
	Version           string
	Bindings          []admission.Binding
	IgnoredNamespaces []string
	Capabilities      *operator.Module
	// ScanBindings are those that act in a scan, and so in the audit.
	ScanBindings []admission.Binding
}

func (m Module) serves(function string) bool {
	return len(m.Config.Functions) == 0 || slices.Contains(m.Config.Functions, function)
}

// Labels mark the objects that an install writes. What Postern creates as it runs has only the module's label.
func Labels(name naming.Module) map[string]string {
	labels := name.Labels()
	labels[installedLabel] = "true"
	return labels
}

// ServiceHost is the name under which the apiserver calls the webhooks.
func ServiceHost(name naming.Module) string {
	return string(name) + "." + name.SystemNamespace() + ".svc"
}

// AuthoritySecret names the Secret that holds an install's own certificate authority.
func AuthoritySecret(name naming.Module) string { return string(name) + "-ca" }

// WebhookSecret names the Secret, in the store's namespace, that holds the secret of the webhooks' paths.
func WebhookSecret(name naming.Module) string { return string(name) + "-webhook" }

// derived is the chart's derived/module.yaml.
type derived struct {
	Name      naming.Module `json:"name"`
	Namespace string        `json:"namespace"`
	// StoreNamespace also holds the Secrets that are for admission alone: the provisioner reads those of Namespace.
	StoreNamespace string            `json:"storeNamespace"`
	Host           string            `json:"host"`
	Labels         map[string]string `json:"labels"`
	Lambda         *LambdaTarget     `json:"lambda,omitempty"`
	AuthorityDays  int               `json:"authorityDays"`
	// Reloads is true if the policies can change with no new install.
	Reloads bool `json:"reloads"`
	// ReadsCluster is true if some are objects of the cluster, of which an upgrade may not know.
	ReadsCluster bool `json:"readsCluster,omitempty"`
	// ShowsDecisions is set if the console asks admission for its decisions.
	ShowsDecisions bool     `json:"showsDecisions"`
	Notes          []string `json:"notes,omitempty"`

	// Namespaces are only the module's own, since whatever removes an install's objects would delete another with all that it holds.
	Namespaces      []string          `json:"namespaces"`
	NamespaceLabels map[string]string `json:"namespaceLabels"`

	Components        map[role]*component                        `json:"components"`
	EnvironmentRole   *rbac.Role                                 `json:"environmentRole,omitempty"`
	Confinement       *admissionv1.ValidatingAdmissionPolicySpec `json:"confinement,omitempty"`
	Webhooks          []webhookConfiguration                     `json:"webhooks,omitempty"`
	NamespaceSelector *metav1.LabelSelector                      `json:"namespaceSelector"`
}

// A Spec is the install of one module, in pods or on Lambda. Its methods write it in each format.
type Spec struct {
	// Bundled is the configuration that the install runs with.
	Bundled *bundled.Config
	// UsersNamespaces must exist for the install's roles, and are no part of it.
	UsersNamespaces []string

	module  Module
	derived derived
	// configObjects are the ConfigMaps and Secrets that carry Bundled to the pods.
	configObjects []*unstructured.Unstructured
}

// NewSpec works out an install. With a target it runs on AWS Lambda, and leaves only rights and webhooks in the cluster.
func NewSpec(ctx context.Context, m Module, lambda *LambdaTarget) (*Spec, error) {
	if lambda != nil {
		if _, err := m.Capabilities.CheckLambda(); err != nil {
			return nil, err
		}
	}
	d := derive(m, lambda)
	if len(d.Components) == 0 {
		return nil, fault.Invalid.Errorf(
			"there is nothing to install: the functions %s leave no work for admission, the provisioner, a watcher or an auditor",
			m.Config.Functions)
	}

	shared, err := rbac.ReadShared(ctx, m.Config)
	if err != nil {
		return nil, err
	}
	if err := d.addRoles(m, shared); err != nil {
		return nil, err
	}

	s := &Spec{module: m}
	d.Namespaces, s.UsersNamespaces = namespacesOf(d.Name, d.Components)
	if s.Bundled, err = d.bundle(m.Config, shared); err != nil {
		return nil, err
	}
	d.Notes = slices.Concat(s.Bundled.Notes, s.FinalizerNotes())
	if len(s.UsersNamespaces) > 0 {
		d.Notes = append(d.Notes, "The install has roles in namespaces that are not its own. Create any that is missing first: "+
			strings.Join(s.UsersNamespaces, ", "))
	}
	if m.Config.Audit.Interval.Duration > 0 && d.Components[auditor] == nil {
		d.Notes = append(d.Notes, "audit.interval is set, but nothing will audit: add audit and tick to functions")
	}
	if lambda == nil {
		s.configObjects, err = d.mount(s.Bundled)
	}
	s.derived = d
	return s, err
}

// Notes tell the user what the install needs and does not hold.
func (s *Spec) Notes() []string { return s.derived.Notes }

// FinalizerNotes warn of an install that adds finalizers, and runs nothing that would release them.
func (s *Spec) FinalizerNotes() []string {
	m := s.module
	if !m.Capabilities.Finalizes() || !m.serves("mutate") || m.serves("watch") || m.Config.Shadow {
		return nil
	}
	return []string{"Admission adds the capabilities' finalizers, and watch is not among the functions: " +
		"deletions will wait until another process serves it, or calls tick."}
}

// HasWebhooks reports whether the install answers the apiserver.
func (s *Spec) HasWebhooks() bool { return len(s.derived.Webhooks) > 0 }

// OnLambda reports whether the functions run on AWS Lambda, and not in pods.
func (s *Spec) OnLambda() bool { return s.derived.Lambda != nil }

// NamesImage reports whether the image was chosen, and not left to the default.
func (s *Spec) NamesImage() bool { return s.module.Config.Installation.Image != "" }

func derive(m Module, lambda *LambdaTarget) derived {
	name := m.Config.Name
	selector, conditions := webhook.Exemptions(name, m.IgnoredNamespaces, m.Config.CoverKubeSystem)
	webhooks := webhooksOf(m, conditions)
	components := componentsOf(m, len(webhooks) > 0, lambda != nil)
	return derived{
		Name: name, Namespace: name.SystemNamespace(), StoreNamespace: name.StoreNamespace(),
		Host: ServiceHost(name), Labels: Labels(name), NamespaceLabels: name.Labels(), Lambda: lambda,
		AuthorityDays: int(math.Ceil(m.Config.Upkeep.AuthorityLifetime.Hours() / 24)),
		Reloads:       slices.ContainsFunc(m.Config.Policies, bundled.IsRemote),
		ReadsCluster:  m.Config.ReadsCluster(),
		Components:    components, ShowsDecisions: components[admitter].serves("monitor") && components[provisioner].serves("console"),
		Webhooks: webhooks, NamespaceSelector: selector,
	}
}

// addRoles gives each component its roles, and the provisioner the policy that confines it.
func (d *derived) addRoles(m Module, shared rbac.Shared) error {
	if c := d.Components[admitter]; c != nil {
		rights := rbac.Admission(m.Bindings, m.Capabilities)
		if d.ShowsDecisions {
			rights.Add(d.Namespace, rbac.OnReplicas(d.Name, "create", "patch"))
		}
		c.Roles = rbac.Roles(admitter.nameIn(d.Name), rbac.ReadingPolicies(rbac.ReportingOnPolicies(rights, m.Config), m.Config))
	}
	if c := d.Components[watcher]; c != nil {
		c.Roles = rbac.Roles(c.Name, m.Capabilities.WatcherRights())
	}
	if c := d.Components[auditor]; c != nil {
		rights := rbac.Auditor(m.Config, m.ScanBindings, m.Capabilities, d.Reloads)
		c.Roles = rbac.Roles(c.Name, rbac.ReadingPolicies(rights, m.Config))
	}
	c := d.Components[provisioner]
	if c == nil {
		return nil
	}

	var runnerNamespaces []string
	if c.serves("runs") {
		runnerNamespaces = m.Config.Runners.Namespaces()
	}
	p, err := rbac.NewProvisioner(m.Config, shared, runnerNamespaces)
	if err != nil {
		return err
	}
	rights := p.Rights(m.Bindings, m.Capabilities)
	if d.ShowsDecisions {
		rights.Add(d.Namespace, rbac.OnReplicas(d.Name, "get"))
	}
	c.Roles = rbac.Roles(c.Name, rbac.ReadingPolicies(rights, m.Config))
	d.EnvironmentRole = new(p.EnvironmentRole())
	d.Confinement = p.Confinement(c.Subject, m.IgnoredNamespaces)
	return nil
}

func (d *derived) bundle(local *config.Config, shared rbac.Shared) (_ *bundled.Config, err error) {
	options := bundled.Options{OnLambda: d.Lambda != nil, Shared: map[string][]byte{}}
	if c := d.Components[provisioner]; c != nil {
		options.NamespaceRole, options.NamespaceRoleSubject = d.EnvironmentRole.Name, rbac.SubjectName(c.Subject)
	}
	for blueprint, objects := range shared.ByBlueprint {
		if options.Shared[blueprint], err = encodeObjects(objects); err != nil {
			return nil, err
		}
	}
	return bundled.New(local, options)
}

// mount gives each component the bundled configuration as a volume, and returns the objects that hold it.
func (d *derived) mount(files *bundled.Config) ([]*unstructured.Unstructured, error) {
	notes, err := files.CheckSize()
	d.Notes = append(d.Notes, notes...)
	for r, c := range d.Components {
		c.Sources, c.ContentHash = files.Volume(r == provisioner)
	}
	return files.Objects(d.Labels), err
}
