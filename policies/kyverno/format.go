package kyverno

import (
	"encoding/json"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The types in this file are the specs of Kyverno's kinds. An unknown key is reported, since a misspelt one
// would go unenforced, so keys that Postern has no use for are here too, as raw JSON.

// A commonSpec is what ValidatingPolicy and MutatingPolicy share.
type commonSpec struct {
	MatchConstraints *admissionv1.MatchResources   `json:"matchConstraints"`
	MatchConditions  []admissionv1.MatchCondition  `json:"matchConditions"`
	Variables        []admissionv1.Variable        `json:"variables"`
	FailurePolicy    admissionv1.FailurePolicyType `json:"failurePolicy"`
	Evaluation       struct {
		Mode           string `json:"mode"`
		Admission      toggle `json:"admission"`
		Background     toggle `json:"background"`
		MutateExisting toggle `json:"mutateExisting"`
	} `json:"evaluation"`
	Autogen struct {
		PodControllers struct {
			// Controllers is nil for all of them, and empty for none.
			Controllers []string `json:"controllers"`
		} `json:"podControllers"`
		ValidatingAdmissionPolicy json.RawMessage `json:"validatingAdmissionPolicy"`
		MutatingAdmissionPolicy   json.RawMessage `json:"mutatingAdmissionPolicy"`
	} `json:"autogen"`
	WebhookConfiguration json.RawMessage `json:"webhookConfiguration"`
}

type toggle struct {
	Enabled *bool `json:"enabled"`
}

func isOff(setting *bool) bool { return setting != nil && !*setting }

func isOn(setting *bool) bool { return setting != nil && *setting }

type validatingSpec struct {
	commonSpec
	Validations       []admissionv1.Validation       `json:"validations"`
	ValidationActions []admissionv1.ValidationAction `json:"validationActions"`
	AuditAnnotations  []admissionv1.AuditAnnotation  `json:"auditAnnotations"`
}

type mutatingSpec struct {
	commonSpec
	Mutations              []admissionv1.Mutation             `json:"mutations"`
	ReinvocationPolicy     admissionv1.ReinvocationPolicyType `json:"reinvocationPolicy"`
	TargetMatchConstraints json.RawMessage                    `json:"targetMatchConstraints"`
}

// An exceptionSpec is a PolicyException of policies.kyverno.io.
type exceptionSpec struct {
	PolicyRefs      []policyRef                  `json:"policyRefs"`
	MatchConditions []admissionv1.MatchCondition `json:"matchConditions"`
	Images          []string                     `json:"images"`
	AllowedValues   []string                     `json:"allowedValues"`
	ReportResult    string                       `json:"reportResult"`
}

type policyRef struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
}

// A clusterSpec is a ClusterPolicy or a Policy.
type clusterSpec struct {
	Rules                            []ruleSpec                    `json:"rules"`
	ApplyRules                       string                        `json:"applyRules"`
	FailurePolicy                    admissionv1.FailurePolicyType `json:"failurePolicy"`
	ValidationFailureAction          string                        `json:"validationFailureAction"`
	ValidationFailureActionOverrides []override                    `json:"validationFailureActionOverrides"`
	EmitWarning                      bool                          `json:"emitWarning"`
	Admission                        *bool                         `json:"admission"`
	Background                       *bool                         `json:"background"`
	WebhookConfiguration             struct {
		FailurePolicy   admissionv1.FailurePolicyType `json:"failurePolicy"`
		MatchConditions []admissionv1.MatchCondition  `json:"matchConditions"`
		TimeoutSeconds  json.RawMessage               `json:"timeoutSeconds"`
	} `json:"webhookConfiguration"`

	SchemaValidation               json.RawMessage `json:"schemaValidation"`
	WebhookTimeoutSeconds          json.RawMessage `json:"webhookTimeoutSeconds"`
	MutateExistingOnPolicyUpdate   json.RawMessage `json:"mutateExistingOnPolicyUpdate"`
	GenerateExistingOnPolicyUpdate json.RawMessage `json:"generateExistingOnPolicyUpdate"`
	GenerateExisting               json.RawMessage `json:"generateExisting"`
	UseServerSideApply             json.RawMessage `json:"useServerSideApply"`
}

// An override is another action for some namespaces.
type override struct {
	Action            string                `json:"action"`
	Namespaces        []string              `json:"namespaces"`
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector"`
}

type ruleSpec struct {
	Name             string                       `json:"name"`
	Match            selection                    `json:"match"`
	Exclude          selection                    `json:"exclude"`
	CELPreconditions []admissionv1.MatchCondition `json:"celPreconditions"`
	Validate         validateSpec                 `json:"validate"`

	Context                json.RawMessage `json:"context"`
	Preconditions          json.RawMessage `json:"preconditions"`
	Mutate                 json.RawMessage `json:"mutate"`
	Generate               json.RawMessage `json:"generate"`
	VerifyImages           json.RawMessage `json:"verifyImages"`
	ImageExtractors        json.RawMessage `json:"imageExtractors"`
	ReportProperties       json.RawMessage `json:"reportProperties"`
	SkipBackgroundRequests json.RawMessage `json:"skipBackgroundRequests"`
}

type validateSpec struct {
	Message                string     `json:"message"`
	FailureAction          string     `json:"failureAction"`
	FailureActionOverrides []override `json:"failureActionOverrides"`
	CEL                    *celSpec   `json:"cel"`

	// AllowExistingViolations has no effect on CEL in Kyverno.
	AllowExistingViolations json.RawMessage `json:"allowExistingViolations"`
	Pattern                 json.RawMessage `json:"pattern"`
	AnyPattern              json.RawMessage `json:"anyPattern"`
	Deny                    json.RawMessage `json:"deny"`
	Foreach                 json.RawMessage `json:"foreach"`
	PodSecurity             json.RawMessage `json:"podSecurity"`
	Manifests               json.RawMessage `json:"manifests"`
	Assert                  json.RawMessage `json:"assert"`
}

type celSpec struct {
	Expressions      []admissionv1.Validation      `json:"expressions"`
	Variables        []admissionv1.Variable        `json:"variables"`
	AuditAnnotations []admissionv1.AuditAnnotation `json:"auditAnnotations"`
	ParamKind        *admissionv1.ParamKind        `json:"paramKind"`
	ParamRef         *admissionv1.ParamRef         `json:"paramRef"`
	Generate         json.RawMessage               `json:"generate"`
}

// A selection is a rule's match or exclude: any of some filters, all of them, or one written in place.
type selection struct {
	Any []filter `json:"any"`
	All []filter `json:"all"`
	filter
}

// A filter selects the requests that pass all of its fields. Its texts may hold the wildcards * and ?.
type filter struct {
	Resources struct {
		Kinds             []string              `json:"kinds"`
		Name              string                `json:"name"`
		Names             []string              `json:"names"`
		Namespaces        []string              `json:"namespaces"`
		Annotations       map[string]string     `json:"annotations"`
		Selector          *metav1.LabelSelector `json:"selector"`
		NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector"`
		Operations        []string              `json:"operations"`
	} `json:"resources"`
	Subjects     []rbacv1.Subject `json:"subjects"`
	Roles        []string         `json:"roles"`
	ClusterRoles []string         `json:"clusterRoles"`
}

// A ruleExceptionSpec is a PolicyException of kyverno.io.
type ruleExceptionSpec struct {
	Exceptions []ruleRef       `json:"exceptions"`
	Match      selection       `json:"match"`
	Background *bool           `json:"background"`
	Conditions json.RawMessage `json:"conditions"`
	// PodSecurity means nothing to a rule in CEL.
	PodSecurity json.RawMessage `json:"podSecurity"`
}

type ruleRef struct {
	PolicyName string   `json:"policyName"`
	RuleNames  []string `json:"ruleNames"`
}

// isSet is false for a key that is absent or empty, as the cluster fills some in.
func isSet(value json.RawMessage) bool {
	switch string(value) {
	case "", "null", "{}", "[]":
		return false
	}
	return true
}
