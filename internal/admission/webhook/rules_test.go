package webhook

import (
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
)

func TestRulesFollowTheBindings(t *testing.T) {
	t.Parallel()
	const podSubresources = " [UPDATE] [pods/ephemeralcontainers pods/resize]"
	matching := func(rules ...string) (bindings []admission.Binding) {
		for _, text := range rules {
			var rule match.Rule
			must.Succeed(t, yaml.UnmarshalStrict([]byte(text), &rule))
			bindings = append(bindings, admission.Binding{Phase: policies.Validate, Rules: match.Rules{rule}})
		}
		return bindings
	}
	cluster := sandboxtest.Shared(t)
	for name, c := range map[string]struct {
		bindings []admission.Binding
		want     string
	}{
		"only a mutator":    {[]admission.Binding{{Phase: policies.Mutate}}, ""},
		"no match":          {[]admission.Binding{{Phase: policies.Validate}}, podSubresources + "; * [CREATE UPDATE] [*]"},
		"a stated plural":   {matching(`{groups: [example.com], kinds: [Goose], resources: [geese]}`), "example.com [CREATE UPDATE] [geese]"},
		"an unknown plural": {matching(`{groups: [example.com], kinds: [Goose]}`), "example.com [CREATE UPDATE] [*]"},
		"wildcards absorb":  {matching(`{kinds: [Pod]}`, `{subresources: ["*"]}`), "* [CREATE UPDATE] [*/*]"},
		"built-in kinds": {
			matching(`{groups: ["", apps], kinds: [Service, Deployment]}`),
			" [CREATE UPDATE] [services]; apps [CREATE UPDATE] [deployments]",
		},
		"operations merge": {
			matching(`{kinds: [Ingress], operations: [DELETE]}`, `{kinds: [Ingress]}`),
			"* [CREATE DELETE UPDATE] [ingresses]",
		},
		"subresources": {
			matching(`{groups: [apps], kinds: [Deployment], subresources: [scale], operations: [UPDATE]}`,
				`{kinds: [PodExecOptions], operations: [CONNECT]}`),
			" [CONNECT] [pods/exec]; apps [UPDATE] [deployments/scale]",
		},
		"a constraint is not sent deletes": {
			bindingsOf(t, nil, "constraint.yaml", podsAndScales),
			" [CREATE UPDATE] [pods]; " + podSubresources + "; * [CREATE UPDATE] [*/scale]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			settings := For(c.bindings, policies.Validate)
			var rules []string
			for _, rule := range settings.Rules {
				rules = append(rules, fmt.Sprint(rule.APIGroups[0], " ", rule.Operations, rule.Resources))
			}
			if got := strings.Join(rules, "; "); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}

			// A dry run, so nothing is registered and the address is never called.
			_, err := kubeclient.For[*configuration](cluster.Client.DryRun(), Validating).Create(t.Context(), &configuration{
				ObjectMeta: metav1.ObjectMeta{Name: sandboxtest.Unique("rules")},
				Webhooks: []admissionv1.ValidatingWebhook{{
					Name: "rules.example.com", Rules: settings.Rules, SideEffects: &settings.SideEffects, FailurePolicy: &settings.FailurePolicy,
					AdmissionReviewVersions: []string{"v1"}, ClientConfig: admissionv1.WebhookClientConfig{URL: new("https://127.0.0.1:1")},
				}},
			})
			must.Succeed(t, err)
		})
	}
}
