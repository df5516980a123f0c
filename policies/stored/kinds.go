package stored

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"postern.dev/postern/kubeclient"
)

// A Tool is whoever defined a kind.
type Tool string

// The tools.
const (
	Gatekeeper Tool = "gatekeeper"
	Kyverno    Tool = "kyverno"
	KubeMgmt   Tool = "kube-mgmt"
	Postern    Tool = "postern"
	APIServer  Tool = "apiserver"
)

// Some of Gatekeeper's API groups.
const (
	ConstraintsGroup = "constraints.gatekeeper.sh"
	MutatorsGroup    = "mutations.gatekeeper.sh"
	ExpansionsGroup  = "expansion.gatekeeper.sh"
)

// A Kind is a custom kind that policies are written as.
type Kind struct {
	Tool                Tool
	Group, Name, Plural string
	// Versions begin with the one to prefer.
	Versions   []string
	Namespaced bool
	// Unsupported kinds are read only so that Postern can say that it does not enforce them.
	Unsupported bool
}

var (
	v1Only      = []string{"v1"}
	alphaOnly   = []string{"v1alpha1"}
	betaOrAlpha = []string{"v1beta1", "v1alpha1"}
	v1OrEarlier = []string{"v1", "v1beta1", "v1alpha1"}
)

const (
	kyvernoRules = "kyverno.io"
	kyvernoCEL   = "policies.kyverno.io"
)

// Templates is the kind of Gatekeeper's templates.
var Templates = Kind{
	Tool: Gatekeeper, Group: "templates.gatekeeper.sh", Name: "ConstraintTemplate", Plural: "constrainttemplates", Versions: v1OrEarlier,
}

// Kinds lists all but constraints, whose kinds come and go with their templates.
var Kinds = []Kind{
	Templates,
	{Tool: Gatekeeper, Group: MutatorsGroup, Name: "Assign", Plural: "assign", Versions: v1OrEarlier},
	{Tool: Gatekeeper, Group: MutatorsGroup, Name: "AssignImage", Plural: "assignimage", Versions: alphaOnly},
	{Tool: Gatekeeper, Group: MutatorsGroup, Name: "AssignMetadata", Plural: "assignmetadata", Versions: v1OrEarlier},
	{Tool: Gatekeeper, Group: MutatorsGroup, Name: "ModifySet", Plural: "modifyset", Versions: v1OrEarlier},
	{Tool: Gatekeeper, Group: ExpansionsGroup, Name: "ExpansionTemplate", Plural: "expansiontemplate", Versions: betaOrAlpha},
	{Tool: Gatekeeper, Group: "externaldata.gatekeeper.sh", Name: "Provider", Plural: "providers", Versions: betaOrAlpha},
	{Tool: Gatekeeper, Group: "config.gatekeeper.sh", Name: "Config", Plural: "configs", Versions: alphaOnly, Namespaced: true},
	{Tool: Gatekeeper, Group: "syncset.gatekeeper.sh", Name: "SyncSet", Plural: "syncsets", Versions: alphaOnly},

	kyvernoKind(kyvernoRules, "ClusterPolicy", "v1", "v2beta1"),
	kyvernoKind(kyvernoRules, "Policy", "v1", "v2beta1"),
	kyvernoKind(kyvernoRules, "PolicyException", "v2", "v2beta1"),
	kyvernoKind(kyvernoCEL, "ValidatingPolicy", v1OrEarlier...),
	kyvernoKind(kyvernoCEL, "NamespacedValidatingPolicy", v1OrEarlier...),
	kyvernoKind(kyvernoCEL, "MutatingPolicy", v1OrEarlier...),
	kyvernoKind(kyvernoCEL, "NamespacedMutatingPolicy", v1OrEarlier...),
	kyvernoKind(kyvernoCEL, "PolicyException", v1OrEarlier...),
	kyvernoKind(kyvernoCEL, "ImageValidatingPolicy", v1OrEarlier...).unsupported(),
	kyvernoKind(kyvernoCEL, "NamespacedImageValidatingPolicy", v1OrEarlier...).unsupported(),
	kyvernoKind(kyvernoCEL, "GeneratingPolicy", v1OrEarlier...).unsupported(),
	kyvernoKind(kyvernoCEL, "NamespacedGeneratingPolicy", v1OrEarlier...).unsupported(),
	kyvernoKind(kyvernoCEL, "DeletingPolicy", v1OrEarlier...).unsupported(),
	kyvernoKind(kyvernoCEL, "NamespacedDeletingPolicy", v1OrEarlier...).unsupported(),

	{Tool: Postern, Group: "postern.dev", Name: "Exception", Plural: "exceptions", Versions: v1Only, Namespaced: true},
}

// AdmissionPolicyKinds are the apiserver's own. They are read for the audit, and never written to.
var AdmissionPolicyKinds = []Kind{
	{Group: admissionv1.GroupName, Name: "ValidatingAdmissionPolicy", Plural: "validatingadmissionpolicies", Versions: v1Only},
	{Group: admissionv1.GroupName, Name: "ValidatingAdmissionPolicyBinding", Plural: "validatingadmissionpolicybindings", Versions: v1Only},
}

func kyvernoKind(group, name string, versions ...string) Kind {
	return Kind{
		Tool: Kyverno, Group: group, Name: name, Versions: versions,
		Plural:     strings.Replace(strings.ToLower(name)+"s", "policys", "policies", 1),
		Namespaced: name == "Policy" || name == "PolicyException" || strings.HasPrefix(name, "Namespaced"),
	}
}

func (k Kind) unsupported() Kind {
	k.Unsupported = true
	return k
}

// ConstraintKind is the kind that a template defines.
func ConstraintKind(name string) Kind {
	return Kind{Tool: Gatekeeper, Group: ConstraintsGroup, Name: name, Plural: strings.ToLower(name), Versions: betaOrAlpha}
}

// DefinitionName is the name of the kind's CustomResourceDefinition.
func (k Kind) DefinitionName() string { return k.Plural + "." + k.Group }

func (k Kind) resource(version string) kubeclient.Resource {
	return kubeclient.Resource{Group: k.Group, Version: version, Kind: k.Name, Plural: k.Plural, Namespaced: k.Namespaced}
}

// kindDefinedAs finds a kind by the name of its definition. That gives a constraint's kind only in lower case.
func kindDefinedAs(name string) (Kind, bool) {
	if plural, isConstraint := strings.CutSuffix(name, "."+ConstraintsGroup); isConstraint {
		return ConstraintKind(plural), true
	}
	i := slices.IndexFunc(Kinds, func(kind Kind) bool { return kind.DefinitionName() == name })
	if i < 0 {
		return Kind{}, false
	}
	return Kinds[i], true
}

// Webhooks name, for each tool, the ValidatingWebhookConfiguration that shows it to be running.
var Webhooks = map[Tool]string{
	Gatekeeper: "gatekeeper-validating-webhook-configuration",
	Kyverno:    "kyverno-policy-validating-webhook-cfg",
}

// ConfigMapLabels are the labels by which kube-mgmt finds Rego and data.
var ConfigMapLabels = map[string]string{"openpolicyagent.org/policy": "rego", "openpolicyagent.org/data": "opa"}
