package config

import (
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/fault"
)

// Policy is what admission judges by.
type Policy struct {
	Policies        []string        `json:"policies" default:"builtin:baseline" path:"true" help:"each SOURCE of policies: builtin:baseline, builtin:restricted, builtin:harden, builtin:none, a folder, a .tar.gz, https://, oci://, or cluster:// for the cluster's own objects"`
	PolicyLoading   PolicyLoading   `json:"policy,omitzero"`
	Shadow          bool            `json:"shadow,omitempty" help:"allow everything and patch nothing, but log and count the verdicts"`
	CoverKubeSystem bool            `json:"coverKubeSystem,omitempty" help:"have the webhooks judge kube-system too; while they are down and fail closed, its pods cannot be created"`
	InventoryMaxAge metav1.Duration `json:"inventoryMaxAge,omitzero" help:"how old cluster data that policies read may be where no watch keeps it fresh, as on Lambda; unless set, it is read live"`
	DecisionLog     DecisionLog     `json:"decisionLog,omitzero"`
	Audit           Audit           `json:"audit,omitzero"`
}

// ReadsCluster reports whether the cluster's own objects are among the sources.
func (p Policy) ReadsCluster() bool { return slices.Contains(p.Policies, "cluster://") }

// PolicyLoading says how bundles are fetched, verified and run.
type PolicyLoading struct {
	Token        secret.Ref      `json:"token,omitzero" help:"the bearer token of bundle services and registries; for a registry, USER:PASSWORD also works"`
	Refresh      metav1.Duration `json:"refresh" default:"1m" help:"how often remote sources are asked for news; files are checked every second"`
	Key          string          `json:"key,omitempty" path:"true" help:"a PEM FILE with the public key that must have signed every source but the built-in ones"`
	HMACKey      secret.Ref      `json:"hmacKey,omitzero" flag:"policy-hmac-key" help:"the shared secret that must have signed them, in place of a public key"`
	KeyAlgorithm string          `json:"keyAlgorithm,omitempty" enum:"RS256,RS384,RS512,PS256,PS384,PS512,ES256,ES384,ES512,EdDSA,HS256,HS384,HS512" help:"the signature's ALGORITHM; unless set, RS256, or HS256 for a shared secret"`
	KeyScope     string          `json:"keyScope,omitempty" help:"the SCOPE that the signature must state"`
	SkipVerify   bool            `json:"skipVerify,omitempty" help:"load a signed bundle although there is no key to verify it"`
	Timeout      metav1.Duration `json:"timeout" default:"3s" help:"how long one policy may run on one object"`
	MemoryMiB    int             `json:"memoryMiB" default:"256" flag:"policy-memory-mib" help:"how many MiB the heap may grow by while one policy runs"`

	Namespaces  []string `json:"namespaces,omitempty" help:"for cluster://, each NAMESPACE whose exceptions reach the whole cluster, and whose ConfigMaps of Rego are read"`
	Definitions []string `json:"definitions,omitempty" enum:"gatekeeper,kyverno,reports" help:"for cluster://, the SETS of CustomResourceDefinitions to create where they are missing"`

	InputShape     string `json:"inputShape,omitempty" enum:"review,object" help:"the SHAPE of input for Rego that does not read input.request: the review, or the object as in conftest; unless set, it is told from what each package reads"`
	NoShortcuts    bool   `json:"noShortcuts,omitempty" help:"evaluate every policy anew, on the whole review, and remember no result"`
	SelfCheckOneIn int    `json:"selfCheckOneIn" default:"1000" help:"compare one in this many results of policies with plain evaluation; 0 for none"`

	ConstraintOperations []string `json:"constraintOperations,omitempty" flag:"constraint-operations" enum:"CREATE,UPDATE,DELETE,CONNECT" help:"the OPERATIONS that Gatekeeper constraints judge if their template lists none; unless set, CREATE and UPDATE"`
	PreferCEL            bool     `json:"preferCEL,omitempty" flag:"prefer-cel" help:"run the CEL of a Gatekeeper template that also has Rego, as Gatekeeper does"`

	ProviderCert     string          `json:"providerCert,omitempty" flag:"provider-cert" path:"true" help:"a PEM FILE with the client certificate to show to external data providers"`
	ProviderKey      secret.Ref      `json:"providerKey,omitzero" flag:"provider-key" help:"that certificate's private key, in PEM"`
	ProviderCacheTTL metav1.Duration `json:"providerCacheTTL" flag:"provider-cache-ttl" default:"3m" help:"how long constraints reuse an external data provider's answer; 0s asks every time"`

	ImageRegistries     []string              `json:"imageRegistries,omitempty" flag:"image-registries" help:"each PREFIX, such as ghcr.io/acme, under which Kyverno's image.GetMetadata may read images"`
	ImageRegistryTokens map[string]secret.Ref `json:"imageRegistryTokens,omitempty" doc:"A bearer token or USER:PASSWORD for some of policy.imageRegistries, by prefix"`
}

// DecisionLog says which decisions are written down, and where.
type DecisionLog struct {
	File   string `json:"file,omitempty" flag:"decision-log" help:"append a JSON line for each denial, warning or mutation to this FILE, or - for standard output"`
	All    bool   `json:"all,omitempty" help:"log every review, also one that is simply allowed"`
	Inputs bool   `json:"inputs,omitempty" help:"keep each review in the decision log, with Secret data masked, for postern replay"`
}

func (c *Config) validatePolicy(p *fault.Problems) {
	loading := c.PolicyLoading
	p.Add("", loading.validateKey())
	for _, prefix := range loading.ImageRegistries {
		p.Require(prefix != "" && !strings.ContainsAny(prefix, "*@ ") && !strings.Contains(prefix, "//"),
			"policy.imageRegistries: each must be a host and perhaps a path, such as ghcr.io/acme")
	}
	for prefix := range loading.ImageRegistryTokens {
		p.Require(slices.Contains(loading.ImageRegistries, prefix), "policy.imageRegistryTokens: each key must be in policy.imageRegistries")
	}
	p.Require(loading.Refresh.Duration > 0 && loading.Timeout.Duration > 0 && loading.MemoryMiB > 0,
		"policy.refresh, policy.timeout and policy.memoryMiB must be above zero")
	for _, namespace := range loading.Namespaces {
		p.Require(len(validation.IsDNS1123Label(namespace)) == 0, "policy.namespaces: each must be a namespace's name, with no wildcard")
	}
	p.Require(loading.SelfCheckOneIn >= 0, "policy.selfCheckOneIn must not be negative")
	p.Require((loading.ProviderCert == "") == loading.ProviderKey.IsZero(), "policy.providerCert and policy.providerKey go together")
	p.Require(loading.ProviderCacheTTL.Duration >= 0, "policy.providerCacheTTL must not be negative")
}

func (l PolicyLoading) validateKey() error {
	public, shared := l.Key != "", !l.HMACKey.IsZero()
	switch {
	case public && shared:
		return errors.New("policy.key and policy.hmacKey exclude each other")
	case (public || shared) && l.SkipVerify:
		return errors.New("policy.skipVerify makes no sense with a key")
	case !public && !shared && l.KeyAlgorithm+l.KeyScope != "":
		return errors.New("policy.keyAlgorithm and policy.keyScope need policy.key or policy.hmacKey")
	case l.KeyAlgorithm != "" && strings.HasPrefix(l.KeyAlgorithm, "HS") != shared: // with an HMAC over a public key, anyone could sign
		return errors.New("policy.keyAlgorithm: HS256, HS384 and HS512 go with policy.hmacKey, and the others with policy.key")
	}
	return nil
}
