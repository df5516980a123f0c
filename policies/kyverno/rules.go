package kyverno

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/cel"
)

// maxRuleName is where Kyverno cuts the name of a generated rule.
const maxRuleName = 63

// A ruleLoader compiles the rules of one ClusterPolicy or Policy.
type ruleLoader struct {
	*loader
	doc     document.Document
	spec    *clusterSpec
	program *Program
}

func (l *loader) addRules(doc document.Document) error {
	spec, err := readSpec[clusterSpec](l, doc)
	if err != nil {
		return err
	}
	if len(spec.Rules) == 0 {
		return doc.Errorf("%s: spec.rules: a rule is required", describe(doc))
	}
	policy, program := l.newPolicy(doc)
	policy.Validator, policy.Action, program.appliesOne = program, policies.Audit, spec.ApplyRules == "One"

	r := ruleLoader{l, doc, spec, program}
	var errs []error
	for i, rule := range spec.Rules {
		if field, reason := rule.unsupported(); reason != "" {
			l.refuse(doc, "rule "+rule.Name+": "+reason, item("spec.rules", i)+"."+field)
			continue
		}
		errs = append(errs, r.addRule(item("spec.rules", i), &spec.Rules[i]))
	}
	if len(program.rules) > 0 {
		l.add(program, spec.Admission, spec.Background)
	}
	return errors.Join(errs...)
}

// unsupported names the first part of a rule that is not CEL.
func (r *ruleSpec) unsupported() (field, reason string) {
	for _, part := range []struct {
		value         json.RawMessage
		field, reason string
	}{
		{r.Validate.Pattern, "validate.pattern", "is a pattern"},
		{r.Validate.AnyPattern, "validate.anyPattern", "is a list of patterns"},
		{r.Validate.Deny, "validate.deny", "is JMESPath"},
		{r.Validate.Foreach, "validate.foreach", "is JMESPath"},
		{r.Validate.Assert, "validate.assert", "is JMESPath"},
		{r.Validate.PodSecurity, "validate.podSecurity", "is what builtin:baseline and builtin:restricted do"},
		{r.Validate.Manifests, "validate.manifests", "verifies signatures"},
		{r.Mutate, "mutate", "is patterns or JMESPath"},
		{r.Generate, "generate", "creates objects"},
		{r.VerifyImages, "verifyImages", "is image verification"},
		{r.Preconditions, "preconditions", "is JMESPath"},
		{r.Context, "context", "is JMESPath"},
	} {
		if isSet(part.value) || part.field == "validate.deny" && part.value != nil { // an empty deny refuses everything
			return part.field, part.field + " " + part.reason + ", and Postern runs only validate.cel"
		}
	}
	if r.Validate.CEL == nil {
		return "validate", "it has no validate.cel, which is all that Postern runs"
	}
	return "", ""
}

func (r ruleLoader) addRule(field string, spec *ruleSpec) error {
	environment := cel.Admission // a ClusterPolicy has none of Kyverno's libraries
	if spec.Validate.CEL.ParamKind != nil {
		environment = cel.WithParams
	}
	c, policy := environment.Compiler(r.doc).TakeShortcuts(r.program.settings), r.program.policy
	policy.OnError = onError(c, cmp.Or(r.spec.WebhookConfiguration.FailurePolicy, r.spec.FailurePolicy))
	policy.ErrorsAreViolations = policy.OnError == policies.Reject
	r.checkSelections(c, field, spec)

	common := celRule{actions: r.actions(c, field, spec), parameters: r.parameters(c, field+".validate.cel", spec.Validate.CEL)}
	common.webhookConditions = c.Conditions("spec.webhookConfiguration.matchConditions", r.spec.WebhookConfiguration.MatchConditions)
	written := common.compile(compiler{c, template{}.rewrite}, field, spec)
	if ok, err := r.accept(r.doc, c, r.program); !ok {
		return err
	}
	written.exceptions = r.exceptionsForRule(policy, spec.Name)
	r.route(spec.Name, spec.Match, spec.Exclude, compiled(written))
	if !spec.isForPods() {
		return nil
	}

	doc, settings := r.doc, r.program.settings
	for _, t := range r.spec.templates(doc.Object().GetAnnotations()) {
		name := t.rulePrefix + spec.Name
		name = name[:min(len(name), maxRuleName)]
		moved := common
		moved.exceptions = r.exceptionsForRule(policy, name)
		r.route(name, t.retarget(spec.Match), t.retarget(spec.Exclude), generated(func() (logic, error) {
			c := environment.Compiler(doc).TakeShortcuts(settings)
			logic := moved.compile(compiler{c, t.rewrite}, field, spec)
			return logic, c.Err()
		}))
	}
	return nil
}

func (r ruleLoader) checkSelections(c *cel.Compiler, field string, spec *ruleSpec) {
	if len(spec.Match.filters()) == 0 {
		c.Errorf(field+".match", "a rule needs a match")
	}
	if err := spec.Match.check(); err != nil {
		c.Errorf(field+".match", "%v", err)
	}
	if err := spec.Exclude.check(); err != nil {
		c.Errorf(field+".exclude", "%v", err)
	}
}

func (r ruleLoader) parameters(c *cel.Compiler, field string, spec *celSpec) *cel.Parameters {
	if spec.ParamKind == nil && spec.ParamRef == nil {
		return nil
	}
	if spec.ParamKind == nil || spec.ParamRef == nil {
		c.Errorf(field, "paramKind and paramRef need each other")
		return nil
	}
	if reach := r.reachOf(r.doc); reach != "" && cmp.Or(spec.ParamRef.Namespace, reach) != reach {
		c.Errorf(field+".paramRef.namespace", "a Policy may take parameters only from its own namespace")
	}
	kind := schema.FromAPIVersionAndKind(spec.ParamKind.APIVersion, spec.ParamKind.Kind)
	parameters := c.Parameters(field+".paramRef", kind, spec.ParamRef, r.others)
	r.set.Used = append(r.set.Used, parameters.Used...)
	r.program.policy.Inventory = policies.MergeNeeds(r.program.policy.Inventory, parameters.Needs)
	return parameters
}

func (r ruleLoader) route(name string, included, excluded selection, logic func() (logic, error)) {
	miss := func(ctx context.Context, request *policies.Request) (string, error) {
		if miss, err := included.miss(ctx, request); miss != "" || err != nil {
			return miss, err
		}
		if isExcluded, err := excluded.selects(ctx, request); isExcluded || err != nil {
			return "exclude", err
		}
		return "", nil
	}
	policy := r.program.policy
	r.program.rules = append(r.program.rules, rule{name, miss, logic})
	policy.Rules = append(policy.Rules, included.routes()...)
	included.declare(policy)
	excluded.declare(policy)
}

// An action is what becomes of a rule's failure in some namespaces. The first that selects a request counts.
type action struct {
	override
	action policies.Action
}

// actions puts the rule's own before the policy's. The last selects every request.
func (r ruleLoader) actions(c *cel.Compiler, field string, spec *ruleSpec) []action {
	overrides := spec.Validate.FailureActionOverrides
	if spec.Validate.FailureAction == "" {
		overrides = slices.Concat(overrides, r.spec.ValidationFailureActionOverrides)
	}
	otherwise := override{Action: cmp.Or(spec.Validate.FailureAction, r.spec.ValidationFailureAction, "Audit")}

	var actions []action
	policy := r.program.policy
	for _, o := range slices.Concat(overrides, []override{otherwise}) {
		a := action{o, policies.Audit}
		switch {
		case strings.EqualFold(o.Action, "Enforce"):
			a.action = policies.Deny
		case !strings.EqualFold(o.Action, "Audit"):
			c.Errorf(field+".validate.failureAction", "%q is not Enforce or Audit", o.Action)
		case r.spec.EmitWarning:
			a.action = policies.Warn
		}
		if policies.Milder(policy.Action, a.action) == policy.Action {
			policy.Action = a.action
		}
		policy.ReadsNamespace = policy.ReadsNamespace || o.NamespaceSelector != nil
		actions = append(actions, a)
	}
	return actions
}

func actionFor(actions []action, request *policies.Request) (policies.Action, error) {
	last := len(actions) - 1
	for _, a := range actions[:last] {
		inNamespace := anyWildcard(a.Namespaces, request.Namespace) || a.Namespaces == nil && a.NamespaceSelector != nil
		if !inNamespace {
			continue
		}
		if selected, err := selectsNamespace(a.NamespaceSelector, request); selected || err != nil {
			return a.action, err
		}
	}
	return actions[last].action, nil
}
