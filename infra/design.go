// Package infra writes what it takes to run a module in production: manifests,
// a Helm chart, a Zarf package or a Lambda deployment.
//
// The templates under chart/ are the only description of the objects. Helm runs
// them for the chart, and this package runs them for every other format. What
// follows from the policies, capabilities and blueprints is derived here, and
// reaches the templates as the files under derived/.
//
// It is not part of the Go API that Postern promises to keep.
package infra

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/operator"
)

const (
	installedLabel = "postern.dev/installed"
	// Helm's uninstall leaves an object that has this annotation.
	keepAnnotation = "helm.sh/resource-policy"
)

// A Module is everything that an install is derived from.
type Module struct {
	Config            *config.Config
	Version           string
	Bindings          []admission.Binding
	IgnoredNamespaces []string
	Capabilities      *operator.Module
}

// Labels mark what an install consists of, and nothing that it makes as it runs.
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

// CredentialsSecret names the Secret that holds what the configuration refers to by env or file.
func CredentialsSecret(name naming.Module) string { return string(name) + "-credentials" }

// derived is the chart's derived/module.yaml.
type derived struct {
	Name          naming.Module     `json:"name"`
	Namespace     string            `json:"namespace"`
	Host          string            `json:"host"`
	Labels        map[string]string `json:"labels"`
	Lambda        *LambdaTarget     `json:"lambda,omitempty"`
	AuthorityDays int               `json:"authorityDays"`
	// Reloads is true if the policies can change with no new install.
	Reloads bool     `json:"reloads"`
	Notes   []string `json:"notes,omitempty"`

	Namespaces        []namespace                                `json:"namespaces"`
	Components        map[role]*component                        `json:"components"`
	EnvironmentRole   *grant                                     `json:"environmentRole,omitempty"`
	Confinement       *admissionv1.ValidatingAdmissionPolicySpec `json:"confinement,omitempty"`
	Webhooks          []webhookSpec                              `json:"webhooks,omitempty"`
	NamespaceSelector *metav1.LabelSelector                      `json:"namespaceSelector"`
}

// A namespace with no labels is someone else's, and is made only if it is missing.
type namespace struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitempty"`
}

// A Spec is one module, worked out for pods or for Lambda.
type Spec struct {
	module  Module
	derived derived
	payload *payload
}

// NewSpec works out an install. With a target it runs on AWS Lambda, and leaves only rights and webhooks in the cluster.
func NewSpec(ctx context.Context, m Module, lambda *LambdaTarget) (*Spec, error) {
	if _, err := m.Capabilities.CheckLambda(); lambda != nil && err != nil {
		return nil, err
	}
	name := m.Config.Name
	d := &Spec{module: m, derived: derived{
		Name: name, Namespace: name.SystemNamespace(), Host: ServiceHost(name), Labels: Labels(name), Lambda: lambda,
		AuthorityDays: int(math.Ceil(m.Config.Upkeep.AuthorityLifetime.Hours() / 24)),
		Reloads:       slices.ContainsFunc(m.Config.Policies, isRemote),
	}}
	d.deriveWebhooks()
	if d.deriveComponents(); len(d.derived.Components) == 0 {
		return nil, fault.Invalid.Errorf("there is nothing to install: the functions %s leave no work for admission, the provisioner or a watcher", m.Config.Functions)
	}
	shared, err := readShared(ctx, m.Config)
	if err != nil {
		return nil, err
	}
	if err := d.deriveRights(shared); err != nil {
		return nil, err
	}
	d.deriveNamespaces()
	if err := d.pack(shared); err != nil {
		return nil, err
	}
	return d, nil
}

// Notes tell the operator what the install needs and does not hold.
func (d *Spec) Notes() []string { return slices.Clone(d.derived.Notes) }

// HasWebhooks reports whether the install answers the apiserver.
func (d *Spec) HasWebhooks() bool { return len(d.derived.Webhooks) > 0 }

// OnLambda reports whether the functions run on AWS Lambda, and not in pods.
func (d *Spec) OnLambda() bool { return d.derived.Lambda != nil }

// NamesImage reports whether the image was chosen, and not left to the default.
func (d *Spec) NamesImage() bool { return d.module.Config.Installation.Image != "" }

func (d *Spec) deriveNamespaces() {
	name := d.derived.Name
	wanted := map[string]bool{name.SystemNamespace(): true}
	for _, c := range d.derived.Components {
		for _, g := range c.Grants {
			wanted[g.Namespace] = true
		}
	}
	for _, wanted := range slices.Sorted(maps.Keys(wanted)) {
		switch {
		case slices.Contains(ownNamespaces(name), wanted):
			d.derived.Namespaces = append(d.derived.Namespaces, namespace{Name: wanted, Labels: name.Labels()})
		case wanted != "" && wanted != metav1.NamespaceDefault && !strings.HasPrefix(wanted, reservedPrefix):
			d.derived.Namespaces = append(d.derived.Namespaces, namespace{Name: wanted})
		}
	}
}

func ownNamespaces(name naming.Module) []string {
	return []string{name.SystemNamespace(), name.StoreNamespace(), name.RegistryNamespace()}
}

// crds gives the capabilities' definitions. Deleting one deletes its objects, so Helm
// is told to keep them. That goes for plain manifests too, which Zarf installs with Helm.
func (d *Spec) crds() []*unstructured.Unstructured {
	crds := d.module.Capabilities.CRDs()
	for _, crd := range crds {
		crd.SetLabels(merged(crd.GetLabels(), d.derived.Labels))
		crd.SetAnnotations(merged(crd.GetAnnotations(), map[string]string{keepAnnotation: "keep"}))
	}
	return crds
}

func merged(base, over map[string]string) map[string]string {
	all := maps.Clone(over)
	for key, value := range base {
		if _, overridden := all[key]; !overridden {
			all[key] = value
		}
	}
	return all
}

func isRemote(source string) bool { return strings.Contains(source, "://") }
