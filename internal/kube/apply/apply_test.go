package apply_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

func ownerNamed(name string) apply.Owner {
	return apply.Owner{Manager: name, Labels: map[string]string{"owner": name}}
}

func parse(t *testing.T, format string, arguments ...any) map[string]any {
	t.Helper()
	documents, err := document.Objects("test.yaml", fmt.Appendf(nil, format, arguments...))
	if err != nil {
		t.Fatal(err)
	}
	return documents[0].Object().Object
}

// getAndApply writes an object over whatever the cluster holds under its name.
func getAndApply(t *testing.T, applier *apply.Applier, object apply.Object) (apply.Applied, error) {
	t.Helper()
	live, err := applier.Get(t.Context(), object.Ref)
	if err != nil {
		t.Fatal(err)
	}
	return applier.Apply(t.Context(), object, live, apply.Options{})
}

const web = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: %s},
  spec: {replicas: 0, selector: {matchLabels: {app: web}},
    template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: %s}]}}}}`

// A hash that changed would have an upgrade write every object, and run every Job again.
func TestHashesArePinnedAndTheManifestIsUntouched(t *testing.T) {
	manifest := parse(t, `{apiVersion: batch/v1, kind: Job, metadata: {name: a, uid: x, labels: {a: b}}, spec: {parallelism: 2}, status: {}}`)
	before, _ := json.Marshal(manifest)
	if hash := ownerNamed("a").Prepare(manifest).Hash; hash != "ea54827f90dfab0ecf87" {
		t.Errorf("the hash is %s", hash)
	}
	if after, _ := json.Marshal(manifest); string(before) != string(after) {
		t.Errorf("the manifest became %s", after)
	}
}

func TestAServiceWaitsOnlyForAQuotaOrANetworkPolicy(t *testing.T) {
	typeOf := func(kind string) apply.Type {
		if kind == "NetworkPolicy" {
			return apply.Type{APIVersion: "networking.k8s.io/v1", Kind: kind}
		}
		return apply.Type{APIVersion: "v1", Kind: kind}
	}
	for written, want := range map[string]string{
		"Pod Service ServiceAccount":               "[[Service ServiceAccount] [Pod]]",
		"Pod Service ServiceAccount ResourceQuota": "[[ServiceAccount ResourceQuota] [Service] [Pod]]",
		"Pod Service NetworkPolicy":                "[[NetworkPolicy] [Service] [Pod]]",
	} {
		if got := fmt.Sprint(apply.WriteStages(strings.Fields(written), typeOf)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestWritesGoByStageAndNeverTakeAnothersObject(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.Shared(t)
	namespace := cluster.Namespace(t)
	run := func(owner apply.Owner, image string) (actions []string, err error) {
		objects := []apply.Object{
			owner.Prepare(parse(t, web, namespace, image)),
			owner.Prepare(parse(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: %s}, immutable: true, `+
				`data: {image: %s}}`, namespace, image)),
		}
		for _, object := range slices.Concat(apply.Stages(objects, func(object apply.Object) apply.Type { return object.Type })...) {
			result, err := getAndApply(t, apply.New(cluster.Client, owner), object)
			if err != nil {
				return actions, err
			}
			actions = append(actions, string(result.Action)+" "+result.Live.GetKind())
		}
		return actions, nil
	}
	for _, step := range [][2]string{{"one", "[create ConfigMap create Deployment]"}, {"two", "[replace ConfigMap change Deployment]"}} {
		if actions, err := run(ownerNamed("a"), step[0]); err != nil || fmt.Sprint(actions) != step[1] {
			t.Errorf("got %v, want %s: %v", actions, step[1], err)
		}
	}
	if actions, err := run(ownerNamed("b"), "three"); len(actions) > 0 || !apply.ProblemOf(err).Refused {
		t.Errorf("another owner got %v: %v", actions, err)
	}
	other := apply.New(cluster.Client, ownerNamed("b"))
	live, err := other.Get(t.Context(), ownerNamed("b").Prepare(parse(t, web, namespace, "three")).Ref)
	if err != nil || other.Delete(t.Context(), live) == nil {
		t.Errorf("another owner could delete it: %v", err)
	}
}

func TestAnAppliedHashChangesOnlyWhenTheOwnersFieldsAreTouched(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.Shared(t)
	namespace, owner := cluster.Namespace(t), ownerNamed("a")
	applier, object := apply.New(cluster.Client, owner), owner.Prepare(parse(t, web, namespace, "nginx"))
	deployments := kubeclient.For[*appsv1.Deployment](cluster.Client, kubeclient.Deployments).In(namespace)
	for patch, intact := range map[string]bool{
		`{"metadata": {"labels": {"theirs": "x"}}, "spec": {"minReadySeconds": 1}}`:                true,
		`{"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "drifted"}]}}}}`: false,
		`{"metadata": {"labels": {"owner": null}}}`:                                                false,
	} {
		result, err := getAndApply(t, applier, object)
		if err == nil {
			_, err = deployments.Patch(t.Context(), "web", types.StrategicMergePatchType, []byte(patch))
		}
		if err != nil {
			t.Fatal(err)
		}
		for _, whole := range []bool{false, true} {
			seen, err := applier.Observe(t.Context(), apply.ObserveOptions{Namespace: namespace, Types: []apply.Type{object.Type},
				Whole: func(schema.GroupKind) bool { return whole }})
			if got := owner.Intact(seen[object.Key()], object.Hash, owner.AppliedHash(result.Live)); err != nil || got != intact {
				t.Errorf("after %s, intact is %t from whole objects: %t: %v", patch, got, whole, err)
			}
		}
	}
}

func TestReplicasStayAsAnAutoscalerChoseOnlyWhileItIsAnothers(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.Shared(t)
	namespace := cluster.Namespace(t)
	write := func(owner apply.Owner, manifest map[string]any) *unstructured.Unstructured {
		result, err := getAndApply(t, apply.New(cluster.Client, owner), owner.Prepare(manifest))
		if err != nil {
			t.Fatal(err)
		}
		return result.Live
	}
	// The apiserver names a manager after its user agent.
	config := cluster.Config
	config.UserAgent = "kube-controller-manager"
	controller, err := kubeclient.New(config)
	if err != nil {
		t.Fatal(err)
	}
	const autoscaler = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: %s, namespace: %s},
	  spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: %s}}}`
	write(ownerNamed("a"), parse(t, web, namespace, "first"))
	for _, step := range []struct {
		name, owner, target string
		replicas            int64
	}{{"unrelated", "b", "other", 0}, {"pruned-next", "a", "web", 0}, {"anothers", "b", "web", 1}} {
		write(ownerNamed(step.owner), parse(t, autoscaler, step.name, namespace, step.target))
		_, err = kubeclient.For[*unstructured.Unstructured](controller, kubeclient.Deployments).In(namespace).Sub("scale").
			Patch(t.Context(), "web", types.MergePatchType, []byte(`{"spec": {"replicas": 1}}`))
		replicas, _, _ := unstructured.NestedInt64(write(ownerNamed("a"), parse(t, web, namespace, step.name)).Object, "spec", "replicas")
		if err != nil || replicas != step.replicas {
			t.Errorf("with the autoscaler %s there are %d replicas, want %d: %v", step.name, replicas, step.replicas, err)
		}
	}
}

func TestARefusedSecretIsNotQuoted(t *testing.T) {
	t.Parallel()
	cluster, owner := sandboxtest.Shared(t), ownerNamed("a")
	object := owner.Prepare(parse(t, `{apiVersion: v1, kind: Secret, metadata: {name: pin, namespace: %s}, stringData: {pin: 73190462}}`,
		cluster.Namespace(t)))
	_, err := apply.New(cluster.Client, owner).Apply(t.Context(), object, nil, apply.Options{})
	problem := apply.ProblemOf(err)
	if !problem.Refused || !strings.Contains(problem.Message, "expected string") || strings.Contains(err.Error(), "73190462") {
		t.Errorf("got %+v", problem)
	}
}

func TestADiffShowsOfASecretOnlyWhichKeysDiffer(t *testing.T) {
	before := &unstructured.Unstructured{Object: parse(t, `{apiVersion: v1, kind: Secret, data: {same: AAAA, changed: BBBB, removed: CCCC},
	  metadata: {name: a, uid: x, annotations: {kubectl.kubernetes.io/last-applied-configuration: BBBB}}}`)}
	after := &unstructured.Unstructured{Object: parse(t,
		`{apiVersion: v1, kind: Secret, data: {same: AAAA, changed: DDDD}, stringData: EEEE, metadata: {name: a}}`)}
	want := `--- live/Secret/a
+++ planned/Secret/a
@@ -1,8 +1,8 @@
 apiVersion: v1
 data:
-  changed: '*** (before)'
-  removed: '***'
+  changed: '*** (after)'
   same: '***'
 kind: Secret
 metadata:
   name: a
+stringData: {}
`
	if diff := cmp.Diff(want, apply.Diff(apply.RefOf(after), before, after)); diff != "" {
		t.Error(diff)
	}
}

func FuzzParseSubject(f *testing.F) {
	for _, seed := range []string{"system:serviceaccount:a:b", "group:system:masters", "user:ci", "system:serviceaccount:a", "group:", "",
		"robot:x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		subject, err := apply.ParseSubject(text)
		if err != nil {
			return
		}
		written := strings.ToLower(subject.Kind) + ":" + subject.Name
		if subject.Namespace != "" {
			written = "system:serviceaccount:" + subject.Namespace + ":" + subject.Name
		}
		if written != text || subject.Name == "" {
			t.Errorf("%q gave %+v", text, subject)
		}
	})
}
