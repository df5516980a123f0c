package plan_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"

	"postern.dev/postern/internal/naming"
	"postern.dev/postern/plan"
)

type rewriteCase struct {
	name, objects string
	options       plan.Options
	// fields maps "ID dotted.path" to its JSON.
	fields  map[string]string
	changes []string
}

func (c rewriteCase) run(t *testing.T) {
	planned := mustPlan(t, c.objects, c.options)
	for address, want := range c.fields {
		if got := field(t, planned, address); got != want {
			t.Errorf("%s:\n got %s\nwant %s", address, got, want)
		}
	}
	var changes []string
	for _, change := range planned.Changes {
		changes = append(changes, change.String())
	}
	if diff := cmp.Diff(c.changes, changes); diff != "" {
		t.Errorf("changes (-want +got):\n%s", diff)
	}
}

func TestIsolation(t *testing.T) {
	for _, test := range []rewriteCase{{
		name: "the author's namespace is replaced, also in subjects and addresses",
		objects: `
@Namespace webapp
@Service api, namespace: webapp
@Role reader
@RoleBinding reader
roleRef: {kind: Role, name: reader}
subjects: [{kind: ServiceAccount, name: default, namespace: webapp}]
@Pod web
spec: {containers: [{args: ["http://api.webapp.svc.cluster.local", "db.webapp.svc"]}]}
@HTTPRoute web
spec: {parentRefs: [{name: edge, namespace: webapp}], rules: [{backendRefs: [{name: api, namespace: webapp}]}]}`,
		fields: map[string]string{
			"Service/api metadata.namespace":  `"pr-7"`,
			"RoleBinding/reader subjects":     `[{"kind":"ServiceAccount","name":"default","namespace":"pr-7"}]`,
			"Pod/web spec.containers.0.args":  `["http://api.pr-7.svc.cluster.local","db.webapp.svc"]`,
			"HTTPRoute/web spec.parentRefs.0": `{"name":"edge","namespace":"webapp"}`,
		},
		changes: []string{
			"Namespace/webapp: dropped: the environment has a namespace of its own",
			`Service/api: metadata.namespace: "webapp" becomes "pr-7"`,
			`RoleBinding/reader: subjects[0].namespace: "webapp" becomes "pr-7"`,
			"Pod/web: spec.containers[0]: addresses of this environment's Services now name its namespace",
			`HTTPRoute/web: spec.rules[0].backendRefs[0].namespace: "webapp" becomes "pr-7"`,
		},
	}, {
		name: "settings follow a Service of the set, and no other",
		objects: `
@Service db
@ConfigMap app
data: {db: "db-0.db.default.svc:5432", api: kubernetes.default.svc}
@Secret app
data: {db: ZGIuZGVmYXVsdC5zdmM=, binary: /2RiLmRlZmF1bHQuc3Zj}
stringData: {url: "postgres://db.default.svc/shop"}`,
		fields: map[string]string{
			"ConfigMap/app data":    `{"api":"kubernetes.default.svc","db":"db-0.db.pr-7.svc:5432"}`,
			"Secret/app data":       `{"binary":"/2RiLmRlZmF1bHQuc3Zj","db":"ZGIucHItNy5zdmM="}`,
			"Secret/app stringData": `{"url":"postgres://db.pr-7.svc/shop"}`,
		},
		changes: []string{
			"ConfigMap/app: data.db: addresses of this environment's Services now name its namespace",
			"Secret/app: data.db: addresses of this environment's Services now name its namespace",
			"Secret/app: stringData.url: addresses of this environment's Services now name its namespace",
		},
	}, {
		name: "templates pass on no finalizer, and no claim to a volume",
		objects: `
@StatefulSet db
spec:
  volumeClaimTemplates: [{metadata: {finalizers: [example.com/keep]}, spec: {volumeName: production}}]
  template:
    metadata: {finalizers: [example.com/keep]}
    spec: {containers: [], volumes: [{ephemeral: {volumeClaimTemplate: {spec: {volumeName: production}}}}]}`,
		fields: map[string]string{
			"StatefulSet/db spec": `{"template":{"metadata":{},"spec":{"containers":[],` +
				`"volumes":[{"ephemeral":{"volumeClaimTemplate":{"spec":{}}}}]}},` +
				`"volumeClaimTemplates":[{"metadata":{},"spec":{}}]}`,
		},
		changes: []string{
			"StatefulSet/db: spec.volumeClaimTemplates[0].metadata.finalizers: removed: they could hold up teardown for ever",
			"StatefulSet/db: spec.volumeClaimTemplates[0].spec.volumeName: removed: only one environment could have it",
			"StatefulSet/db: spec.template.metadata.finalizers: removed: they could hold up teardown for ever",
			"StatefulSet/db: spec.template.spec.volumes[0].ephemeral.volumeClaimTemplate.spec.volumeName: removed: " +
				"only one environment could have it",
		},
	}, {
		name: "a CronJob passes on no finalizer, and no system priority",
		objects: `
@CronJob sweep
spec:
  jobTemplate:
    metadata: {finalizers: [example.com/keep]}
    spec: {template: {spec: {containers: [], priorityClassName: system-node-critical, priority: 2000001000}}}`,
		fields: map[string]string{"CronJob/sweep spec": `{"jobTemplate":{"metadata":{},"spec":{"template":{"spec":{"containers":[]}}}}}`},
		changes: []string{
			"CronJob/sweep: spec.jobTemplate.metadata.finalizers: removed: they could hold up teardown for ever",
			"CronJob/sweep: spec.jobTemplate.spec.template.spec.priorityClassName: removed: it could evict any other pod in the cluster",
			"CronJob/sweep: spec.jobTemplate.spec.template.spec.priority: removed: it belongs to the priority class",
		},
	}, {
		name: "fixed ports and addresses are freed, and a headless Service stays so",
		objects: `
@Service vote
spec: {type: NodePort, clusterIP: 192.0.2.1, ports: [{port: 80, nodePort: 31000}]}
@Service db
spec: {clusterIP: None}
@PersistentVolumeClaim data
spec: {volumeName: production}`,
		fields: map[string]string{"Service/vote spec": `{"ports":[{"port":80}],"type":"NodePort"}`, "Service/db spec": `{"clusterIP":"None"}`,
			"PersistentVolumeClaim/data spec": `{}`},
		changes: []string{
			"Service/vote: spec.ports[0].nodePort: removed: only one environment could have it",
			"Service/vote: spec.clusterIP: removed: only one environment could have it",
			"PersistentVolumeClaim/data: spec.volumeName: removed: only one environment could have it",
		},
	}, {
		name: "an exported object loses its past, and nobody forges Postern's labels",
		objects: `
@ConfigMap a, uid: x, resourceVersion: "1", finalizers: [example.com/keep], ` +
			`labels: {app: a, postern.dev/module: other, postern.dev/record: x}
status: {}`,
		options: plan.Options{
			Labels:          map[string]string{"postern.dev/module": "postern", "pr": "{{ postern.pr }}"},
			NamespaceLabels: map[string]string{"level": "baseline"},
		},
		fields: map[string]string{
			"ConfigMap/a metadata":           `{"labels":{"app":"a","postern.dev/module":"postern","pr":"7"},"name":"a","namespace":"pr-7"}`,
			"ConfigMap/a status":             `null`,
			"Namespace/pr-7 metadata.labels": `{"level":"baseline","postern.dev/module":"postern","pr":"7"}`,
		},
		changes: []string{
			"ConfigMap/a: metadata.finalizers: removed: they could hold up teardown for ever",
			"ConfigMap/a: metadata.labels[postern.dev/record]: removed: only Postern sets labels under postern.dev/",
		},
	}, {
		name: "an autoscaler keeps its choice, and a Job stays",
		objects: `
@Deployment web
spec: {replicas: 1}
@Deployment worker
spec: {replicas: 1}
@HorizontalPodAutoscaler web
spec: {scaleTargetRef: {kind: Deployment, name: web}}
@Job migrate
spec: {ttlSecondsAfterFinished: 0}`,
		fields: map[string]string{"Deployment/web spec": `{}`, "Deployment/worker spec": `{"replicas":1}`, "Job/migrate spec": `{}`},
		changes: []string{
			"Deployment/web: spec.replicas: removed: HorizontalPodAutoscaler/web sets it",
			"Job/migrate: spec.ttlSecondsAfterFinished: removed: a Job that vanished would be run again",
		},
	}} {
		t.Run(test.name, test.run)
	}
}

func TestImagesAndPatches(t *testing.T) {
	for _, test := range []rewriteCase{{
		name: "an image is matched by its whole name",
		objects: `
@CronJob a
spec: {jobTemplate: {spec: {template: {spec: {initContainers: [{image: "docker.io/library/web:1@sha256:0"}],
  containers: [{image: "localhost:5000/web"}]}}}}}`,
		options: plan.Options{Images: map[string]string{"web": "example.com/web:{{ postern.sha }}"}, ImagePullSecrets: []string{"pull"}},
		fields: map[string]string{
			"CronJob/a spec.jobTemplate.spec.template.spec": `{"containers":[{"image":"localhost:5000/web"}],` +
				`"imagePullSecrets":[{"name":"pull"}],"initContainers":[{"image":"example.com/web:8202758"}]}`,
		},
		changes: []string{
			`CronJob/a: spec.jobTemplate.spec.template.spec.initContainers[0].image: ` +
				`"docker.io/library/web:1@sha256:0" becomes "example.com/web:8202758"`,
			`CronJob/a: spec.jobTemplate.spec.template.spec.imagePullSecrets: "pull" added`,
		},
	}, {
		name: "patches merge by container name, take variables and keep digits",
		objects: `
@Pod web
spec: {activeDeadlineSeconds: 8611686018427387904, containers: [{name: a, image: a}, {name: b, image: b}]}
@Widget w
spec: {list: [1], gone: 1}`,
		options: plan.Options{AllowedKinds: []string{"Widget.example.com"}, Patches: []plan.Patch{
			{Kind: "Pod", Merge: map[string]any{"spec": map[string]any{"containers": []any{map[string]any{"name": "b",
				"image": "b:{{ postern.sha }}"}}}}},
			{Kind: "Widget", Name: "w", Merge: map[string]any{"spec": map[string]any{"gone": nil}},
				Ops: []map[string]any{{"op": "add", "path": "/spec/a/b", "value": "{{ postern.pr | int }}"}}},
			{Kind: "Pod", Name: "other", Merge: map[string]any{"spec": nil}},
		}},
		fields: map[string]string{
			"Pod/web spec": `{"activeDeadlineSeconds":8611686018427387904,"containers":[{"image":"a","name":"a"},{"image":"b:8202758",` +
				`"name":"b"}]}`,
			"Widget/w spec": `{"a":{"b":7},"list":[1]}`,
		},
		changes: []string{"Pod/web: patched by patches[0]", "Widget/w: patched by patches[1]", "Pod/other: patches[2] matches no object"},
	}} {
		t.Run(test.name, test.run)
	}
}

func TestHosts(t *testing.T) {
	const host = "pr-{{ postern.pr }}.preview.example.com"
	api := naming.UniqueSlug("pr-7-api", "pr-7.preview.example.com", "api.example.com") + ".preview.example.com"
	for _, test := range []rewriteCase{{
		name: "every host is the environment's own, and distinct ones stay distinct",
		objects: `
@Ingress web, annotations: {nginx.ingress.kubernetes.io/server-alias: www.example.com}
spec: {rules: [{host: shop.example.com}, {host: api.example.com}], tls: [{hosts: [api.example.com]}]}
@HTTPRoute all
spec: {}
@Ingress fallback
spec: {defaultBackend: {service: {name: web}}}`,
		options: plan.Options{Host: host},
		fields: map[string]string{
			"Ingress/web spec": `{"rules":[{"host":"pr-7.preview.example.com"},{"host":"` + api + `"}],"tls":[{"hosts":["` + api + `"]}]}`,
			"Ingress/fallback spec": `{"rules":[{"host":"pr-7.preview.example.com","http":{"paths":[{"backend":{"service":{"name":"web"}},` +
				`"path":"/","pathType":"Prefix"}]}}]}`,
		},
		changes: []string{
			"Ingress/web: metadata.annotations[nginx.ingress.kubernetes.io/server-alias]: removed: the blueprint chooses the hosts",
			`Ingress/web: spec.rules[0].host: "shop.example.com" becomes "pr-7.preview.example.com"`,
			`Ingress/web: spec.rules[1].host: "api.example.com" becomes "` + api + `"`,
			`Ingress/web: spec.tls[0].hosts[0]: "api.example.com" becomes "` + api + `"`,
			`HTTPRoute/all: spec.hostnames: set to "pr-7.preview.example.com"`,
			"Ingress/fallback: spec.defaultBackend: removed: it is now a rule for this environment's host",
			`Ingress/fallback: spec.rules[0].host: set to "pr-7.preview.example.com"`,
		},
	}, {
		name: "a host that the author already wrote for the environment is given to no other",
		objects: `
@Ingress web
spec: {rules: [{host: api.example.com}, {host: "pr-{{ postern.pr }}.preview.example.com"}]}`,
		options: plan.Options{Host: host},
		changes: []string{`Ingress/web: spec.rules[0].host: "api.example.com" becomes "` + api + `"`},
	}, {
		name: "a default backend beside rules answers only for their hosts",
		objects: `
@Ingress web
spec:
  defaultBackend: {service: {name: web}}
  rules:
  - {host: pr-7.preview.example.com, http: {paths: [{path: /api}]}}
  - {host: a.pr-7.preview.example.com, http: {paths: [{path: /, pathType: Prefix}]}}`,
		options: plan.Options{Host: host},
		fields: map[string]string{
			"Ingress/web spec": `{"rules":[{"host":"pr-7.preview.example.com",` +
				`"http":{"paths":[{"path":"/api"},{"backend":{"service":{"name":"web"}},"path":"/","pathType":"Prefix"}]}},` +
				`{"host":"a.pr-7.preview.example.com","http":{"paths":[{"path":"/","pathType":"Prefix"}]}}]}`,
		},
		changes: []string{"Ingress/web: spec.defaultBackend: removed: it is now a rule for this environment's host"},
	}, {
		name: "an annotation may claim the environment's own hosts, and no others",
		objects: `
@Service own, annotations: {external-dns.alpha.kubernetes.io/hostname: "pr-7.preview.example.com, db.pr-7.preview.example.com"}
@Service mixed, annotations: {external-dns.alpha.kubernetes.io/hostname: "example.com,db.pr-7.preview.example.com"}
@Ingress alias, annotations: {konghq.com/host-aliases: xpr-7.preview.example.com, ` +
			`nginx.ingress.kubernetes.io/server-alias: "~.|.pr-7.preview.example.com"}`,
		options: plan.Options{Host: host},
		changes: []string{
			"Service/mixed: metadata.annotations[external-dns.alpha.kubernetes.io/hostname]: removed: the blueprint chooses the hosts",
			"Ingress/alias: metadata.annotations[konghq.com/host-aliases]: removed: the blueprint chooses the hosts",
			"Ingress/alias: metadata.annotations[nginx.ingress.kubernetes.io/server-alias]: removed: the blueprint chooses the hosts",
		},
	}, {
		name: "a load balancer becomes a generated Ingress",
		objects: `
@Service web
spec: {type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 9090}, {port: 80}]}`,
		options: plan.Options{Host: host, Expose: &plan.Expose{Service: "web", Port: 80, IngressClass: "edge", TLSSecret: "wildcard"}},
		fields: map[string]string{
			"Ingress/postern metadata": `{"name":"postern","namespace":"pr-7"}`,
			"Ingress/postern spec": `{"ingressClassName":"edge","rules":[{"host":"pr-7.preview.example.com",` +
				`"http":{"paths":[{"backend":{"service":{"name":"web","port":{"number":80}}},` +
				`"path":"/","pathType":"Prefix"}]}}],"tls":[{"hosts":["pr-7.preview.example.com"],"secretName":"wildcard"}]}`,
		},
		changes: []string{
			`Service/web: spec.type: "LoadBalancer" becomes "ClusterIP"`,
			"Service/web: spec.externalTrafficPolicy: removed: a ClusterIP Service cannot have it",
			"Ingress/postern: added: it exposes Service/web at pr-7.preview.example.com",
		},
	}} {
		t.Run(test.name, test.run)
	}
}

func TestAHostLabelThatIsTooLongIsCutAndHashed(t *testing.T) {
	hosts := map[string]bool{}
	for _, pr := range []string{"1", "2"} {
		host := mustPlan(t, "@Service a", plan.Options{Host: strings.Repeat("a", 70) + pr + ".example.com"}).Host
		if hosts[host] || len(host) != 63+len(".example.com") {
			t.Errorf("%s is taken, or not 63 long in its first label", host)
		}
		hosts[host] = true
	}
}

func TestRolesAreNarrowed(t *testing.T) {
	rewriteCase{
		objects: `
@Role r
rules:
- {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}
- {apiGroups: [""], resources: [pods], verbs: [get], resourceNames: [b, a]}
- {apiGroups: [""], resources: [pods, pods/exec], verbs: [get, create]}
- {apiGroups: [""], resources: [secrets], verbs: [get], resourceNames: [other]}`,
		options: plan.Options{Grantable: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get", "list"}},
			{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get"}, ResourceNames: []string{"app"}},
		}},
		fields: map[string]string{"Role/r rules": `[{"apiGroups":[""],"resources":["pods"],"verbs":["get","list"]},` +
			`{"apiGroups":[""],"resourceNames":["app"],"resources":["secrets"],"verbs":["get"]},` +
			`{"apiGroups":[""],"resourceNames":["b","a"],"resources":["pods"],"verbs":["get"]},` +
			`{"apiGroups":[""],"resources":["pods"],"verbs":["get"]}]`},
		changes: []string{
			"Role/r: rules[0]: narrowed to what the blueprint lets Postern grant",
			"Role/r: rules[2]: narrowed to what the blueprint lets Postern grant",
			"Role/r: rules[3]: removed: the blueprint lets Postern grant none of it",
		},
	}.run(t)
}
