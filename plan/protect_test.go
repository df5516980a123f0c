package plan_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/plan"
)

const unprotected = `
@Service web
spec: {type: LoadBalancer, ports: [{port: 80}]}
@Ingress shop, annotations: {example.com/auth: "off", nginx.ingress.kubernetes.io/satisfy: any, a.io/rewrite-target: /}
spec: {ingressClassName: open, tls: [{secretName: mine}], rules: [{host: a.pr-7.test}, {host: b.pr-7.test}]}
@HTTPRoute api
spec: {parentRefs: [{name: open}], hostnames: [c.pr-7.test], rules: [{filters: [{type: URLRewrite}]}]}`

func TestEveryHostHasTheOperatorsTLSAndLogin(t *testing.T) {
	login := map[string]string{"example.com/auth": "required"}
	ingress := map[string]string{
		"Ingress/shop metadata.annotations":  `{"a.io/rewrite-target":"/","example.com/auth":"required"}`,
		"Ingress/shop spec.tls":              `[{"hosts":["a.pr-7.test","b.pr-7.test"],"secretName":"wildcard"}]`,
		"Ingress/shop spec.ingressClassName": `null`,
		"Service/web spec.type":              `"ClusterIP"`,
	}
	expect := func(planned *plan.Plan, fields map[string]string) {
		t.Helper()
		for address, want := range fields {
			if got := field(t, planned, address); got != want {
				t.Errorf("%s is %s, want %s", address, got, want)
			}
		}
	}

	protected := mustPlan(t, unprotected, plan.Options{Host: "pr-7.test", Protect: &plan.Protect{
		TLSSecret: "wildcard", Annotations: login,
		ParentRefs: []map[string]any{{"name": "previews", "sectionName": "https"}}, Filters: []map[string]any{{"type": "ExternalAuth"}},
	}})
	expect(protected, ingress)
	expect(protected, map[string]string{
		"HTTPRoute/api spec.parentRefs":      `[{"name":"previews","sectionName":"https"}]`,
		"HTTPRoute/api spec.rules.0.filters": `[{"type":"ExternalAuth"},{"type":"URLRewrite"}]`,
	})

	exposed := mustPlan(t, unprotected, plan.Options{
		Host: "pr-7.test", Expose: &plan.Expose{Service: "web", TLSSecret: "wildcard", Annotations: login},
	})
	expect(exposed, ingress)
	ids, warnings := strings.Join(listDependencies(exposed.Objects), " "), warningsOf(exposed)
	if strings.Contains(ids, "HTTPRoute") || len(warnings) != 2 || !strings.Contains(warnings[0], "url.protect.parentRefs") {
		t.Errorf("the plan has %s, and warns %q", ids, warnings)
	}
}

func TestAShortAddressFollowsItsService(t *testing.T) {
	for written, want := range map[string]string{
		"postgres://u:p@db.shop:5432/app": "postgres://u:p@db.pr-7:5432/app",
		"db.shop":                         "db.pr-7",
		"http://db.shop/a,db-0.db.shop:1": "http://db.pr-7/a,db-0.db.pr-7:1",
		"host = db.shop;":                 "host = db.pr-7;",
		"db.shop.com www.db.shop mydb.shop /etc/db.shop db.shop=1 db.shop:app db.shop()": "",
	} {
		if want == "" {
			want = written
		}
		planned := mustPlan(t, "@Service db, namespace: shop\n@ConfigMap a\ndata: {a: '"+written+"'}", plan.Options{})
		if got := field(t, planned, "ConfigMap/a data.a"); got != `"`+want+`"` || len(planned.Warnings) > 0 {
			t.Errorf("%s becomes %s, with %v", written, got, planned.Warnings)
		}
	}
}

func TestWhatDeservesASecondLookIsAWarning(t *testing.T) {
	planned := mustPlan(t, `
@Pod web, namespace: shop
spec: {containers: [{image: "web:1", args: [cache.shop:6379, kubernetes.default.svc, example.com:443]}]}
@Secret db
stringData: {url: "postgres://db.hunter2.svc"}
@Role app
rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]
@NetworkPolicy open`, plan.Options{
		Images: map[string]string{"acme/web": "acme/web:2"}, Variables: plan.Variables{Values: map[string]string{"image": "other:2"}},
	})
	want := []string{
		"NetworkPolicy/open: dropped: NetworkPolicy is not in the blueprint's allowedKinds",
		"Pod/web: spec.containers[0]: cache.shop still names another namespace",
		"Secret/db: stringData.url: an address still names another namespace",
		"Role/app: rules[0]: removed: the blueprint lets Postern grant none of it",
		"images[acme/web]: matches no container, so this commit's image does not run; the manifests have: web",
		"postern.image: no object has other:2, so this commit's image does not run",
	}
	if diff := cmp.Diff(want, warningsOf(planned)); diff != "" {
		t.Error(diff)
	}
}
