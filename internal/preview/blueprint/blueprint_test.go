package blueprint_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/plan"
)

func parse(t *testing.T, text string) blueprint.Blueprint {
	t.Helper()
	var b blueprint.Blueprint
	must.Succeed(t, yaml.UnmarshalStrict([]byte(text), &b))
	return b
}

// Running environments are found by these names, so they may never change.
func TestNamesAreStable(t *testing.T) {
	request := blueprint.Request{Repo: "Acme/Shop", PR: 12}
	namespace, err := blueprint.Blueprint{}.NamespaceFor(request)
	if err != nil || request.ID() != "shop-12-0323fb" || namespace != "pr-shop-12-0323fb" {
		t.Errorf("got %s, %s, %v", request.ID(), namespace, err)
	}
}

func TestNamesAreValidAndDistinct(t *testing.T) {
	long := strings.Repeat("a", 49) + "-" + strings.Repeat("b", 50)
	for _, template := range []string{"", "{{ postern.branch }}", long} {
		seen := map[string]bool{}
		for _, request := range []blueprint.Request{
			{Repo: "acme/shop", PR: 7}, {Repo: "other/shop", PR: 7}, {Repo: "acme/shop", PR: 7, Blueprint: "shop"}, {Key: "shop-7"}, {Key: "日本"},
			{Repo: "acme/my.app", PR: 7}, {Repo: "acme/my_app", PR: 7}, {Repo: "group/sub/" + long, PR: 1}, {Repo: "group/sub/" + long, PR: 2},
		} {
			request.Branch = "feat/a_b+c"
			must.Succeed(t, request.Validate())
			namespace, err := blueprint.Blueprint{Namespace: template}.NamespaceFor(request)
			must.Succeed(t, err)
			for prefix, name := range map[string]string{"id ": request.ID(), "namespace ": namespace} {
				if len(validation.IsDNS1123Label(name)) > 0 || seen[prefix+name] {
					t.Errorf("%+v: the %s%s is invalid or taken", request, prefix, name)
				}
				seen[prefix+name] = true
			}
		}
	}
}

func TestABranchCannotNameAKubeNamespace(t *testing.T) {
	for _, branch := range []string{"kube", "Kube/system"} {
		namespace, err := blueprint.Blueprint{Namespace: "{{ postern.branch }}"}.NamespaceFor(blueprint.Request{Key: "a", Branch: branch})
		if err != nil || !strings.HasPrefix(namespace, "pr-kube-") {
			t.Errorf("%s: got %s, %v", branch, namespace, err)
		}
	}
}

func TestABlueprintBecomesAPlan(t *testing.T) {
	b := parse(t, `
image: example.com/{{ postern.repoName }}:{{ postern.shortSha }}
images: {web: "{{ postern.image }}"}
vars: {tier: small, team: shop}
labels: {branch: "{{ postern.branchSlug }}", size: "{{ postern.team }}-{{ postern.tier }}"}
resourceQuota: {hard: {pods: 10}}
limitRange: {limits: [{type: Container, default: {cpu: 100m}}]}
networkPolicy: {podSelector: {}, policyTypes: [Ingress]}
copySecrets: [pull]
url: {host: "pr-{{ postern.pr }}.example.com"}`)
	must.Succeed(t, b.Validate())
	request := blueprint.Request{Repo: "acme/shop", PR: 7, SHA: "8202758abc", Branch: "feat/a_b+c", Vars: map[string]string{"tier": "large"}}
	variables, err := b.Variables(request, "pr-7")
	must.Succeed(t, err)
	upload := source.Upload{Files: map[string]string{
		"pod.yaml": "{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{image: web}]}}",
	}}
	objects, err := upload.Load(t.Context(), b.SourceOptions(variables))
	must.Succeed(t, err)
	planned, err := plan.New(objects, b.PlanOptions(variables))
	must.Succeed(t, err)
	got := []string{fmt.Sprint(planned.Namespace.Object().GetLabels(), planned.CopiedSecrets), b.URLRule(planned).Host}
	for _, declaration := range planned.Objects {
		got = append(got, fmt.Sprint(declaration.ID, " ", declaration.Props["spec"]))
	}
	if diff := cmp.Diff([]string{
		"map[branch:feat-a-b-c size:shop-large] [pull]",
		"pr-7.example.com",
		"ResourceQuota/postern map[hard:map[pods:10]]",
		"LimitRange/postern map[limits:[map[default:map[cpu:100m] type:Container]]]",
		"NetworkPolicy/postern map[podSelector:map[] policyTypes:[Ingress]]",
		"Pod/web map[containers:[map[image:example.com/shop:8202758]]]",
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestBadBlueprints(t *testing.T) {
	for text, want := range map[string]string{
		"forge: github":                                       "repo: a blueprint with a forge needs one",
		"path: ../deploy":                                     `path: "../deploy" must be relative, and inside the repository`,
		"ref: main":                                           "ref: only a manifestRepo has one",
		"exclude: ['[']":                                      `exclude: "[" is not a valid pattern`,
		"{ttl: 2h, maxTTL: 1h}":                               "ttl: 2h0m0s is longer than maxTTL",
		"vars: {namespace: x}":                                "vars: namespace is a built-in variable",
		"namespace: '{{ postern.image }}'":                    "namespace: cannot be made of postern.image",
		"labels: {postern.dev/module: x}":                     `labels: "postern.dev/module" is Postern's own`,
		"allowedKinds: [apps/v1/Deployment]":                  `allowedKinds: "apps/v1/Deployment" is not Kind or Kind.group`,
		"children: {clusterKinds: [Namespace]}":               "children.clusterKinds: a Namespace is allowed by name, in children.namespaces",
		"children: {clusterKinds: [Secret]}":                  "children.clusterKinds: a Secret is in a namespace",
		"children: {clusterKinds: [Job.batch]}":               "children.clusterKinds: a Job.batch is in a namespace",
		"children: {namespaces: [Kube_System]}":               `children.namespaces: "Kube_System" is not a namespace's name`,
		"patches: [{kind: Pod}]":                              "patches[0]: needs merge or ops",
		"resourceQuota: {pods: 1}":                            `resourceQuota: unknown field "pods"`,
		"url: {ingress: a, service: b}":                       "url: give only one of",
		"url: {path: '/?a=b'}":                                "url.path: must be a path alone",
		"url: {expose: {service: a}}":                         "url.host: expose needs one",
		"url: {host: '{{ postern.branchSlug }}.example.com'}": "url.host: must hold",
	} {
		if err := parse(t, text).Validate(); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestBadRequests(t *testing.T) {
	for want, request := range map[string]blueprint.Request{
		"an environment needs a repo and a pr, or a key": {Repo: "acme/shop"},
		"give a pr or a key, not both":                   {Key: "a", PR: 1},
		`repo: "acme/../x" is not OWNER/NAME`:            {Repo: "acme/../x", PR: 1},
		`sha: "../x" is not a commit`:                    {Key: "a", SHA: "../x"},
		"branch: must be one line of at most 255 bytes":  {Key: "a", Branch: "a\nb"},
		"vars: pr is a built-in variable":                {Key: "a", Vars: map[string]string{"pr": "1"}},
	} {
		if err := request.Validate(); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestLifetime(t *testing.T) {
	for _, test := range []struct {
		blueprint       string
		requested, want time.Duration
	}{
		{"{}", 0, 72 * time.Hour}, {"ttl: 1000h", 0, 1000 * time.Hour}, {"maxTTL: 1h", 0, time.Hour},
		{"ttl: 1h", 2 * time.Hour, 2 * time.Hour}, {"maxTTL: 1h", 2 * time.Hour, 0}, {"{}", -1, 0},
	} {
		if got, err := parse(t, test.blueprint).Lifetime(test.requested); got != test.want || (err != nil) != (test.want == 0) {
			t.Errorf("%+v: got %s, %v", test, got, err)
		}
	}
}
