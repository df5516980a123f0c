package plan_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/plan"
)

func TestRefusals(t *testing.T) {
	for _, test := range []struct {
		objects string
		options plan.Options
		kind    fault.Kind
		want    string
	}{
		{"", plan.Options{}, fault.Invalid, "there are no objects to plan"},
		{"@Namespace a", plan.Options{}, fault.Invalid, "there are no objects to plan, apart from Namespaces and what is dropped"},
		{"kind: Pod", plan.Options{}, fault.Invalid, "app.yaml:1: the object has no apiVersion"},
		{"{apiVersion: /v1, kind: Secret, metadata: {name: a}}", plan.Options{}, fault.Invalid,
			`app.yaml:1: apiVersion: "/v1" is not a version or group/version`},
		{"@Pod ", plan.Options{}, fault.Invalid, "app.yaml:2: the Pod has no name"},
		{"@Pod 12", plan.Options{}, fault.Invalid, "app.yaml:4: metadata.name: must be a string; quote it"},
		{"@Pod ../a", plan.Options{}, fault.Invalid, `app.yaml:4: metadata.name: "../a" is not a valid name`},
		{"@Pod a, labels: {version: 1.5}", plan.Options{}, fault.Invalid,
			"app.yaml:4: Pod/a: metadata.labels.version: must be a string; quote it"},
		{"@ConfigMap a\ndata: {}\n@ConfigMap a", plan.Options{}, fault.Invalid,
			"app.yaml:7: ConfigMap/a: also defined, differently, at app.yaml:2"},
		{"{apiVersion: extensions/v1beta1, kind: Ingress, metadata: {name: a}}", plan.Options{}, fault.Invalid,
			"app.yaml:1: Ingress/a: Kubernetes has no kind Ingress in extensions/v1beta1" + offer("Ingress/a")},
		{"@ClusterRole a\n@Widget b", plan.Options{}, fault.Denied,
			"app.yaml:2: ClusterRole/a: the kind ClusterRole.rbac.authorization.k8s.io is cluster-scoped, " +
				"and not in the blueprint's allowedKinds" + offer("ClusterRole/a") + "\n" +
				"app.yaml:6: Widget/b: the kind Widget.example.com is not in the blueprint's allowedKinds" + offer("Widget/b")},
		{"@Widget a", plan.Options{AllowedKinds: []string{"Widget.example.org"}}, fault.Denied,
			"app.yaml:2: Widget/a: the kind Widget.example.com is not in the blueprint's allowedKinds" + offer("Widget/a")},
		{"@Secret pull", plan.Options{CopiedSecrets: []string{"pull"}}, fault.Denied,
			"app.yaml:2: Secret/pull: the blueprint copies in a Secret of that name"},
		{"@RoleBinding a\nroleRef: {kind: ClusterRole, name: admin}\nsubjects:\n- {kind: Group, name: everyone}\n" +
			"- {kind: ServiceAccount, name: default, namespace: kube-system}", plan.Options{}, fault.Denied,
			`app.yaml:5: RoleBinding/a: roleRef: ClusterRole "admin" is not one of this environment's Roles` + offer("RoleBinding/a") + "\n" +
				`app.yaml:7: RoleBinding/a: subjects[0]: Group "everyone" is not one of this environment's service accounts` + "\n" +
				`app.yaml:8: RoleBinding/a: subjects[1]: ServiceAccount "kube-system/default" is not one of this environment's service accounts`},
		{"@Pod a, annotations: {postern.dev/depends-on: Job/typo}", plan.Options{}, fault.Invalid,
			"app.yaml:4: Pod/a: metadata.annotations[postern.dev/depends-on]: there is no Job/typo"},
		{"@HTTPRoute a", plan.Options{Scope: func(schema.GroupVersionKind) (plan.Scope, error) { return plan.UnknownKind, nil }}, fault.Invalid,
			"app.yaml:2: HTTPRoute/a: the cluster has no kind HTTPRoute in gateway.networking.k8s.io/v1" + offer("HTTPRoute/a")},
		{"@Pod a\n@Pod b", plan.Options{Scope: func(schema.GroupVersionKind) (plan.Scope, error) {
			return 0, fault.Unavailable.Errorf("down")
		}}, fault.Unavailable, "looking up the kind Pod: down"},
		{"@Pod a", plan.Options{Host: "a.example.com", Expose: &plan.Expose{Service: "web"}}, fault.Invalid,
			`expose: there is no Service named "web"`},
		{"@Pod a", plan.Options{Labels: map[string]string{"branch": "feat/a"}}, fault.Invalid,
			`labels[branch]: "feat/a" is not a valid value for a label`},
		{strings.Repeat("@Pod a\n", plan.MaxObjects+1), plan.Options{}, fault.TooLarge, "2001 objects are more than the 2000 that a plan takes"},
	} {
		if _, err := tryPlan(t, test.objects, test.options); err == nil || err.Error() != test.want || fault.KindOf(err) != test.kind {
			t.Errorf("got %s: %v\nwant %s: %s", fault.KindOf(err), err, test.kind, test.want)
		}
	}
}

func TestOrder(t *testing.T) {
	for name, test := range map[string]struct {
		objects string
		want    []string
	}{
		"by kind, ties as written, equal objects once": {
			"@Deployment b\n@Deployment a\n@Service a\n@ConfigMap a\n@ConfigMap a, namespace: other",
			[]string{"ConfigMap/a", "Service/a", "Deployment/b", "Deployment/a"},
		},
		"a Job gates a Deployment": {
			"@Deployment web, annotations: {postern.dev/depends-on: 'Job/migrate, service/db'}\n@Job migrate\n@Service db",
			[]string{"Service/db", "Job/migrate", "Deployment/web < Job/migrate Service/db"},
		},
		"a custom resource waits for its CRD": {
			"@Widget w\n@CustomResourceDefinition widgets.example.com\n" +
				"spec: {group: example.com, names: {kind: Widget}, versions: [{name: v1, served: true}]}",
			[]string{"CustomResourceDefinition/widgets.example.com", "Widget/w < CustomResourceDefinition/widgets.example.com"},
		},
		"a binding waits until its ClusterRole is known to be the environment's": {
			"@RoleBinding a\nroleRef: {kind: ClusterRole, name: view}\n@ClusterRole view",
			[]string{"ClusterRole/view", "RoleBinding/a < ClusterRole/view"},
		},
		"two groups' kinds keep apart": {
			"@Widget w\n---\n{apiVersion: example.org/v1, kind: Widget, metadata: {name: w}}",
			[]string{"Widget.example.com/w", "Widget.example.org/w"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			planned := mustPlan(t, test.objects, plan.Options{AllowedKinds: []string{"Widget", "ClusterRole", "CustomResourceDefinition"}})
			if diff := cmp.Diff(test.want, listDependencies(planned.Objects)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestACycleShowsItsPath(t *testing.T) {
	_, err := tryPlan(t, `
@Service entry, annotations: {postern.dev/depends-on: Job/a}
@Job a, annotations: {postern.dev/depends-on: Job/b}
@Job b, annotations: {postern.dev/depends-on: Job/a}`, plan.Options{})
	cycle, ok := errors.AsType[*plan.CycleError](err)
	if !ok || len(cycle.Path) != 3 || err.Error() != "app.yaml:6: dependency cycle: Job/a -> Job/b -> Job/a" {
		t.Errorf("got %v", err)
	}
}

const platform = `
@ResourceGraphDefinition app
spec: {schema: {apiVersion: v1alpha1, kind: App}, resources: [{template: {apiVersion: kro.run/v1alpha1, kind: Cache}}]}
@ResourceGraphDefinition cache
spec: {schema: {apiVersion: v1alpha1, kind: Cache}}
@Database replica, annotations: {postern.dev/depends-on: Database/main}
@Database main, annotations: {postern.dev/singleton: postgres}
spec: {size: 1, version: "17"}
@ResourceGraphDefinition database
spec: {schema: {apiVersion: v1alpha1, kind: Database}}`

func TestSharedObjects(t *testing.T) {
	noKro := func(schema.GroupVersionKind) (plan.Scope, error) { return plan.UnknownKind, nil }
	planned := mustPlan(t, "@App shop", plan.Options{Shared: read(t, "platform.yaml", platform), Scope: noKro,
		Labels: map[string]string{"pr": "7"}})
	want := []string{
		"shared:ResourceGraphDefinition/database",
		"shared:Database/main < shared:ResourceGraphDefinition/database",
		"shared:Database/replica < shared:Database/main shared:ResourceGraphDefinition/database",
		"shared:ResourceGraphDefinition/cache < shared:Database/main shared:Database/replica",
		"shared:ResourceGraphDefinition/app < shared:Database/main shared:Database/replica shared:ResourceGraphDefinition/cache",
		"Namespace/pr-7",
		"App/shop < shared:ResourceGraphDefinition/app",
	}
	if diff := cmp.Diff(want, listDependencies(planned.All())); diff != "" {
		t.Fatal(diff)
	}
	if got := *planned.Shared[0].Defines; got != (plan.Kind{Group: "kro.run", Version: "v1alpha1", Kind: "Database"}) {
		t.Errorf("the definition defines %v", got)
	}
	main := planned.Shared[1]
	if main.Singleton.Key != "postgres" || main.Object().GetNamespace() != "registry" || main.Object().GetLabels() != nil {
		t.Errorf("the singleton is %v, %v", main.Singleton, main.Props)
	}
}

func TestAFingerprintFollowsOnlyTheSpec(t *testing.T) {
	fingerprint := func(from, to string) string {
		shared := read(t, "platform.yaml", strings.Replace(platform, from, to, 1))
		return mustPlan(t, "@App shop", plan.Options{Shared: shared}).Shared[1].Singleton.Fingerprint
	}
	original := fingerprint("", "")
	if fingerprint(`{size: 1, version: "17"}`, `{version: "17", size: 1.0}`) != original ||
		fingerprint("@Database main,", "@Database main, labels: {a: b},") != original {
		t.Error("the fingerprint changed with the order of keys, or with a label")
	}
	if fingerprint("size: 1", "size: 2") == original {
		t.Error("the fingerprint did not change with the spec")
	}
}

func TestBadSharedObjects(t *testing.T) {
	sameKey := platform + "\n@ConfigMap a, annotations: {postern.dev/singleton: postgres}"
	sameKind := platform + "\n@ResourceGraphDefinition again\nspec: {schema: {apiVersion: v1, kind: Cache}}"
	variable := platform + "\n@ConfigMap a\ndata: {a: '{{ postern.pr }}'}"
	otherVersion := strings.Replace(platform, "v1alpha1, kind: App", "v2, kind: App", 1)
	cycle := strings.Replace(platform, "kind: Cache}}]", "kind: App}}]", 1)
	for shared, want := range map[string]string{
		sameKey:      `the singleton key "postgres" is also used at platform.yaml:16`,
		sameKind:     "the kind Cache.kro.run is also defined at platform.yaml:7",
		variable:     `unknown variable "postern.pr"; none is set here`,
		otherVersion: "shared:ResourceGraphDefinition/app defines only v2",
		cycle:        "cycle: shared:ResourceGraphDefinition/app -> shared:ResourceGraphDefinition/app",
	} {
		_, err := tryPlan(t, "@App shop", plan.Options{Shared: read(t, "platform.yaml", shared)})
		if err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// Whatever shape the objects have, planning does not panic, does not change
// them, gives the same answer twice, and leaves nothing outside the namespace.
func FuzzNew(f *testing.F) {
	for _, seed := range []string{
		"@Service web\nspec: {type: LoadBalancer, ports: [{port: 80, nodePort: 1}, 3]}",
		"@Service web\nspec: {ports: [{port: 80}]}\n@Ingress a\nspec: {rules: [{host: 1}], tls: [{hosts: [{}]}]}\n@HTTPRoute a\nspec: 1",
		"@Service web\nspec: {ports: [{port: 80}]}\n@HorizontalPodAutoscaler a\nspec: {scaleTargetRef: {kind: {}, name: []}}\n@Role a\n" +
			"rules: [1]",
		"@Pod a\nspec: {containers: [{name: {}}], imagePullSecrets: [{name: []}]}",
	} {
		f.Add(seed)
	}
	options := plan.Options{
		Namespace: "pr-7", Host: "a.example.com", Expose: &plan.Expose{Service: "web"}, ImagePullSecrets: []string{"pull"},
		Patches: []plan.Patch{{Kind: "Pod", Merge: map[string]any{"spec": map[string]any{"containers": []any{map[string]any{"name": "a"}}}}}},
	}
	f.Fuzz(func(t *testing.T, text string) {
		objects := read(skipping{t}, "app.yaml", text)
		var before []map[string]any
		for _, object := range objects {
			before = append(before, runtime.DeepCopyJSON(object.Content))
		}
		first, err := plan.New(objects, options)
		for i, object := range objects {
			if diff := cmp.Diff(before[i], object.Content); diff != "" {
				t.Errorf("the input changed: %s", diff)
			}
		}
		if err != nil {
			return
		}
		second, _ := plan.New(objects, options)
		if diff := cmp.Diff(first, second, cmp.Transformer("origin", plan.Origin.String)); diff != "" {
			t.Errorf("two plans differ: %s", diff)
		}
		for _, declaration := range first.Objects {
			if declaration.Object().GetNamespace() != "pr-7" {
				t.Errorf("%s is outside the namespace", declaration.ID)
			}
		}
	})
}

// skipping passes over fuzzed text that is not YAML.
type skipping struct{ testing.TB }

func (s skipping) Fatal(args ...any) { s.Skip(args...) }
