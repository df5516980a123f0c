package rbac

import (
	"fmt"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/preview"
)

// ConfinementProbe names an object that the confining policy refuses whoever
// writes it. A dry run of it shows whether the policy has taken effect.
func ConfinementProbe(name naming.Module) webhook.Probe {
	return webhook.Probe(name + "-confinement-probe")
}

// Confinement is the ValidatingAdmissionPolicy that makes the provisioner's rights safe.
// With those alone it could bind itself a role in any namespace, or delete any.
func (p *Provisioner) Confinement(subject rbacv1.Subject, ignoredNamespaces []string) *admissionv1.ValidatingAdmissionPolicySpec {
	// This runs for every write in the cluster and fails closed, so no part of it can be an error.
	isProvisioner := fmt.Sprintf("request.userInfo.?username.orValue('') == '%s'", SubjectName(subject))
	if subject.Kind == rbacv1.GroupKind {
		isProvisioner = fmt.Sprintf("'%s' in request.userInfo.?groups.orValue([])", subject.Name)
	}

	return &admissionv1.ValidatingAdmissionPolicySpec{
		FailurePolicy:    new(admissionv1.Fail),
		MatchConstraints: everyWrite(),
		MatchConditions: []admissionv1.MatchCondition{{
			Name:       "provisioner",
			Expression: fmt.Sprintf("%s || request.?name.orValue('') == '%s'", isProvisioner, ConfinementProbe(p.module)),
		}},
		Variables: []admissionv1.Variable{
			{Name: "resource", Expression: "request.resource.resource + (request.resource.group == '' ? '' : '.' + request.resource.group)"},
			{Name: "within", Expression: "variables.resource != 'namespaces' && has(request.namespace) ? request.namespace : ''"},
			// Checking the old object too keeps it from taking something over by adding the labels.
			{Name: "versions", Expression: "[object, oldObject].filter(o, o != null)"},
			{Name: "isEnvironment", Expression: "variables.versions.all(o, " + p.isEnvironment("o") + ")"},
		},
		Validations: p.validations(ignoredNamespaces),
	}
}

func (p *Provisioner) validations(ignoredNamespaces []string) []admissionv1.Validation {
	// The webhooks never see these namespaces, so an environment of such a name would escape the policies.
	reserved := append(webhook.ExemptNamespaces(p.module, ignoredNamespaces, false), p.module.RegistryNamespace(), SystemPrefix+"*")
	reservedPattern := webhook.NamespacePattern(sortedSet(reserved))
	var registry []string
	if len(p.shared.inRegistry) > 0 {
		registry = []string{p.module.RegistryNamespace()}
	}

	return []admissionv1.Validation{
		oneOf("the provisioner may write only the namespaces of its own environments",
			"variables.resource != 'namespaces'",
			fmt.Sprintf("variables.isEnvironment && variables.versions.all(o, !o.metadata.name.matches('%s'))", reservedPattern),
		),
		oneOf("the provisioner may write only in its environments, its records, the registry and the runners' pods",
			"variables.within == ''",
			p.isEnvironment("namespaceObject"),
			"variables.within in "+celList(registry),
			// A Secret of another type could ask for the token of admission's account.
			fmt.Sprintf("variables.within == '%s' && variables.resource == 'secrets' && "+
				"variables.versions.all(o, o.type.startsWith('postern.dev/'))", p.module.SystemNamespace()),
			"variables.resource == 'pods' && variables.within in "+celList(p.runnerNamespaces),
		),
		oneOf("outside namespaces, the provisioner may write only the shared objects and what a blueprint allows",
			"variables.within != '' || variables.resource == 'namespaces'",
			"variables.resource.startsWith('selfsubject')",
			"variables.versions.all(o, variables.resource + '/' + o.metadata.name in "+celList(p.shared.clusterScopedNames)+")",
			"variables.isEnvironment && variables.resource in "+celList(namesOf(p.clusterScoped)),
		),
		oneOf("the environments' role may not be bound for the whole cluster",
			"variables.resource != 'clusterrolebindings.rbac.authorization.k8s.io'",
			fmt.Sprintf("variables.versions.all(o, o.roleRef.name != '%s')", p.EnvironmentRole().Name),
		),
	}
}

// isEnvironment gives the CEL for whether an object has the labels of one of the module's environments.
func (p *Provisioner) isEnvironment(object string) string {
	return fmt.Sprintf("%[1]s.metadata.?labels[?'%[2]s'].orValue('') == '%[3]s' && %[1]s.metadata.?labels[?'%[4]s'].hasValue()",
		object, naming.ModuleLabel, p.module, preview.Label)
}

// everyWrite spells out the defaults, or a second server-side apply would conflict with the first over them.
func everyWrite() *admissionv1.MatchResources {
	return &admissionv1.MatchResources{
		MatchPolicy: new(admissionv1.Equivalent), NamespaceSelector: &metav1.LabelSelector{}, ObjectSelector: &metav1.LabelSelector{},
		ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.OperationAll},
			Rule: admissionv1.Rule{
				APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{"*/*"}, Scope: new(admissionv1.AllScopes),
			},
		}}},
	}
}

// oneOf allows a write for which any of the conditions holds.
func oneOf(message string, conditions ...string) admissionv1.Validation {
	return admissionv1.Validation{Expression: strings.Join(conditions, " ||\n"), Message: message, Reason: new(metav1.StatusReasonForbidden)}
}

func celList(items []string) string {
	quoted := sortedSet(items)
	for i, item := range quoted {
		quoted[i] = strconv.Quote(item)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// SubjectName is the form that the setting namespaceRoleSubject takes, and a service account's user name.
func SubjectName(subject rbacv1.Subject) string {
	if subject.Kind == rbacv1.GroupKind {
		return "group:" + subject.Name
	}
	return "system:serviceaccount:" + subject.Namespace + ":" + subject.Name
}
