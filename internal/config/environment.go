package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/preview/blueprint"
)

// Environment is what provision may make.
type Environment struct {
	Blueprints       map[string]blueprint.Blueprint `json:"blueprints,omitempty" doc:"The blueprints of environments, by name"`
	DefaultBlueprint blueprint.Blueprint            `json:"defaultBlueprint,omitzero" doc:"The blueprint for requests that name none; it takes the same keys, and the named ones inherit nothing from it"`
	Clusters         map[string]NamedCluster        `json:"clusters,omitempty" doc:"Further clusters that blueprints may deploy to, by name; the records stay in the default one"`

	Shared       []string        `json:"shared,omitempty" path:"true" help:"a PATH of CRDs, kro definitions and singletons that all environments share, besides their blueprint's"`
	ReadyTimeout metav1.Duration `json:"readyTimeout" default:"30m" help:"how long after its write, or after it was last ready, an environment's object may be on its way, whatever the grace periods; 0 is for ever"`
	StackTimeout metav1.Duration `json:"stackTimeout" default:"10m" help:"how long after its write a shared definition or singleton may still be on its way; 0 is for ever"`
	StatusMaxAge metav1.Duration `json:"statusMaxAge" default:"2s" help:"how old a status from Redis may be; it never predates a write by Postern, and 0 turns that cache off"`

	NamespaceRole        string `json:"namespaceRole,omitempty" help:"the NAME of a ClusterRole that Postern binds to itself in each namespace that it makes"`
	NamespaceRoleSubject string `json:"namespaceRoleSubject,omitempty" help:"the SUBJECT of that binding: system:serviceaccount:NAMESPACE:NAME, group:NAME or user:NAME"`
}

// A NamedCluster is reached by a kubeconfig, or by an address and a token.
type NamedCluster struct {
	Kubeconfig string     `json:"kubeconfig,omitempty" path:"true" doc:"a kubeconfig file; unless set, with a context, the default cluster's"`
	Context    string     `json:"context,omitempty" doc:"the kubeconfig's context; unless set, its current one"`
	Server     string     `json:"server,omitempty" doc:"the apiserver's URL, in place of a kubeconfig"`
	CAFile     string     `json:"caFile,omitempty" path:"true" doc:"a PEM file with the authority behind the server's certificate"`
	Token      secret.Ref `json:"token,omitzero" doc:"the bearer token for the server"`
}

// AllBlueprints gives the blueprints by name, with the default one under "" and the shared paths added to each.
func (e Environment) AllBlueprints() map[string]blueprint.Blueprint {
	all := map[string]blueprint.Blueprint{"": e.DefaultBlueprint}
	maps.Copy(all, e.Blueprints)
	for name, b := range all {
		b.Shared = slices.Concat(e.Shared, b.Shared)
		all[name] = b
	}
	return all
}

// Grant is how Postern gets its rights in the namespaces that it makes.
func (e Environment) Grant() (apply.Grant, error) {
	if e.NamespaceRole == "" {
		return apply.Grant{}, nil
	}
	subject, err := apply.ParseSubject(e.NamespaceRoleSubject)
	if err != nil {
		return apply.Grant{}, fmt.Errorf("namespaceRoleSubject: %w", err)
	}
	return apply.Grant{ClusterRole: e.NamespaceRole, Subject: subject}, nil
}

func (c *Config) validateEnvironment(p *fault.Problems) {
	_, err := c.Environment.Grant()
	p.Add("", err)
	p.Add("defaultBlueprint", c.validateBlueprint(c.DefaultBlueprint))
	c.validateLinks(p, "defaultBlueprint", "", c.DefaultBlueprint)
	for _, name := range slices.Sorted(maps.Keys(c.Blueprints)) {
		p.Require(len(validation.IsQualifiedName(name)) == 0, "blueprints: %q is not a name of letters, digits, '-', '_' and '.'", name)
		p.Add("blueprints."+name, c.validateBlueprint(c.Blueprints[name]))
		c.validateLinks(p, "blueprints."+name, name, c.Blueprints[name])
	}
	for _, name := range slices.Sorted(maps.Keys(c.Clusters)) {
		p.Require(name != "" && c.Clusters[name].hasOneConnection(),
			"clusters.%s: it needs a name, and either a kubeconfig or context, or a server with its caFile and token", name)
	}
}

func (n NamedCluster) hasOneConnection() bool {
	if n.Kubeconfig == "" && n.Context == "" {
		return n.Server != ""
	}
	return n.Server == "" && n.CAFile == "" && n.Token.IsZero()
}

func (c *Config) validateLinks(p *fault.Problems, key, own string, b blueprint.Blueprint) {
	for _, name := range slices.Sorted(maps.Keys(b.Links)) {
		other := b.Links[name].Blueprint
		_, known := c.Blueprints[other]
		p.Require(known && other != own, "%s: links.%s.blueprint: %q is not another entry of blueprints", key, name, other)
	}
}

func (c *Config) validateBlueprint(b blueprint.Blueprint) error {
	err := b.Validate()
	_, known := c.Clusters[b.Cluster]
	if b.Cluster != "" && !known {
		return errors.Join(err, fmt.Errorf("cluster: %q is not an entry of clusters", b.Cluster))
	}
	return err
}
