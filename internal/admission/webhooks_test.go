package admission

import (
	"fmt"
	"strings"
	"testing"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

func TestWebhookRules(t *testing.T) {
	t.Parallel()
	const debug = " [UPDATE] [pods/ephemeralcontainers pods/resize]"
	matching := func(rules ...string) (sources []string) {
		for i, rule := range rules {
			sources = append(sources, policy(fmt.Sprint("p", i), "match: "+rule, denies))
		}
		return sources
	}
	cluster := sandboxtest.Shared(t)
	for name, c := range map[string]struct {
		sources []string
		want    string
	}{
		"only a mutator":    {[]string{policy("p", "", labelling("a"))}, ""},
		"no match":          {[]string{policy("p", "", denies)}, debug + "; * [CREATE UPDATE] [*]"},
		"built-in kinds":    {matching(`{groups: ["", apps], kinds: [Service, Deployment]}`), " [CREATE UPDATE] [services]; apps [CREATE UPDATE] [deployments]"},
		"operations merge":  {matching(`{kinds: [Ingress], operations: [DELETE]}`, `{kinds: [Ingress]}`), "* [CREATE DELETE UPDATE] [ingresses]"},
		"a known plural":    {matching(`{groups: [zoo.example.com], kinds: [Mouse]}`), "zoo.example.com [CREATE UPDATE] [mice]"},
		"a stated plural":   {matching(`{groups: [example.com], kinds: [Goose], resources: [geese]}`), "example.com [CREATE UPDATE] [geese]"},
		"an unknown plural": {matching(`{groups: [example.com], kinds: [Goose]}`), "example.com [CREATE UPDATE] [*]"},
		"subresources": {matching(`{groups: [apps], kinds: [Deployment], subresources: [scale], operations: [UPDATE]}`, `{kinds: [PodExecOptions], operations: [CONNECT]}`),
			" [CONNECT] [pods/exec]; apps [UPDATE] [deployments/scale]"},
		"wildcards absorb": {matching(`{kinds: [Pod]}`, `{subresources: ["*"]}`), "* [CREATE UPDATE] [*/*]"},
		"a constraint is not sent deletes": {[]string{constraint("c", `match: {kinds: [{apiGroups: [""], kinds: [Pod]}, {apiGroups: [autoscaling], kinds: [Scale]}]}`, alwaysViolated)},
			" [CREATE UPDATE] [pods];" + " " + debug + "; * [CREATE UPDATE] [*/scale]"},
	} {
		t.Run(name, func(t *testing.T) {
			plurals := func(_, kind string) (string, bool) { return "mice", kind == "Mouse" }
			webhook := WebhookFor(newEvaluator(t, Options{}, c.sources...).Bindings(t.Context()), Validate, plurals)
			var got []string
			for _, rule := range webhook.Rules {
				got = append(got, fmt.Sprint(rule.APIGroups[0], " ", rule.Operations, rule.Resources))
			}
			expect(t, "rules", strings.Join(got, "; "), c.want)

			// A dry run, so nothing is registered and the address is never called.
			resource := kubeclient.Resource{Group: registration.GroupName, Version: "v1", Kind: "ValidatingWebhookConfiguration", Plural: "validatingwebhookconfigurations"}
			_, err := kubeclient.For[*registration.ValidatingWebhookConfiguration](cluster.Client.DryRun(), resource).Create(t.Context(), &registration.ValidatingWebhookConfiguration{
				ObjectMeta: metav1.ObjectMeta{Name: sandboxtest.Unique("rules")},
				Webhooks: []registration.ValidatingWebhook{{
					Name: "rules.example.com", Rules: webhook.Rules, SideEffects: &webhook.SideEffects, FailurePolicy: &webhook.FailurePolicy,
					AdmissionReviewVersions: []string{"v1"}, ClientConfig: registration.WebhookClientConfig{URL: new("https://127.0.0.1:1")},
				}},
			})
			must.Succeed(t, err)
		})
	}
}

func TestBindingsImplyFailurePolicySideEffectsAndReads(t *testing.T) {
	writes := step("go", Mutate, "ignore", func(*Request) (Result, error) { return Result{}, nil })
	writes.SideEffects = true
	bindings := newEvaluator(t, Options{Steps: []Step{writes}},
		policy("p", "", `deny contains "x" if data.inventory.cluster.v1.Node[_]`), exception("policy: go, match: {namespaceSelector: {}}")).Bindings(t.Context())
	mutate, validate := WebhookFor(bindings, Mutate, nil), WebhookFor(bindings, Validate, nil)
	expect(t, "got", fmt.Sprintln(mutate.FailurePolicy, mutate.SideEffects, validate.FailurePolicy, validate.SideEffects, Reads(bindings)),
		"Ignore NoneOnDryRun Fail None [v1/Node v1/Namespace]\n")
}
