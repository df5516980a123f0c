package capabilities_test

import (
	"context"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/operator"
	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/policies"
)

func TestAdmissionAndTheWatchesEachHaveTheirOwnNamespaces(t *testing.T) {
	t.Parallel()
	seen, c := &journal{t: t}, capability.New("c")
	whenConfigMaps(c).IsCreated().Watch(recording(seen, "watch")).
		Validate(func(context.Context, *configMapRequest) error { return capability.Deny("seen") })
	whenConfigMaps(c).IsCreated().InNamespace("m-system").Watch(recording(seen, "own"))
	settings := operator.Settings{
		Name: "m", IgnoredNamespaces: []string{"neither"}, AdmissionIgnored: []string{"unjudged"}, WatchIgnored: []string{"unwatched-*"},
	}
	running := offline(t, settings, c)
	evaluator := must.Get(admission.New(admission.Options{Capabilities: running.Policies()}))(t)

	for namespace, want := range map[string][]string{
		"shop": {"watch a", "judged"}, "unjudged": {"watch a"}, "unwatched-1": {"judged"}, "neither": nil, "m-system": {"own a"}, "m-store": nil,
	} {
		seen.entries = nil
		object := objectOf(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: "+namespace+"}}")
		created := binding.Event{Type: "ADDED", Object: &unstructured.Unstructured{Object: object}}
		must.Succeed(t, running.Reconciler().Deliver(t.Context(), created))
		if verdicts := must.Get(evaluator.Check(t.Context(), []map[string]any{object}, admission.CheckOptions{}))(t); !verdicts[0].Allowed {
			seen.add("judged")
		}
		if !slices.Equal(seen.all(), want) {
			t.Errorf("in %s: got %q, want %q", namespace, seen.all(), want)
		}
	}
}

// offline runs capabilities as check does.
func offline(t *testing.T, settings operator.Settings, c *capability.Capability) *operator.Operator {
	t.Helper()
	module := must.Get(operator.Load(settings, []*capability.Capability{c}))(t)
	return must.Get(operator.New(module, operator.Options{}))(t)
}

func objectOf(t *testing.T, manifest string) (object map[string]any) {
	t.Helper()
	must.Succeed(t, yaml.Unmarshal([]byte(manifest), &object))
	return object
}

func TestInACheckAMirrorHoldsTheInventoryAndTheOtherObjects(t *testing.T) {
	in := newInstall(t)
	c := capability.New("c")
	mirror := capability.NewMirror[*corev1.ConfigMap](c).InNamespace(in.namespace)
	whenConfigMaps(c).WithName("judged").IsCreated().Validate(func(ctx context.Context, req *configMapRequest) error {
		all, err := mirror.List(ctx, "")
		var names []string
		for _, object := range all {
			if object.Name != "kube-root-ca.crt" {
				names = append(names, object.Name+object.Data["from"])
			}
		}
		_, sibling := mirror.Get(ctx, in.namespace, "sibling")
		_, absent := mirror.Get(ctx, in.namespace, "absent")
		req.Warn("%s %v %t", names, sibling, apierrors.IsNotFound(absent))
		return err
	}).Finalize(func(context.Context, *configMapChange) error { return nil })
	in.create("stored")
	in.create("sibling")

	objects := []map[string]any{
		objectOf(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: judged}}"),
		objectOf(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: sibling}, data: {from: -file}}"),
		objectOf(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: elsewhere, namespace: other}}"),
		objectOf(t, "{apiVersion: v1, kind: Secret, metadata: {name: secret}}"),
	}
	options := admission.CheckOptions{
		Namespace: in.namespace, Point: policies.AtAdmission,
		Inventory: []map[string]any{objectOf(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: inventory}}")},
	}
	for want, running := range map[string]*operator.Operator{
		"[inventory sibling-file] <nil> true":        offline(t, operator.Settings{Name: in.name}, c),
		"[inventory sibling-file stored] <nil> true": in.frozen(in.Client, c).Operator,
	} {
		evaluator := must.Get(admission.New(admission.Options{Capabilities: running.Policies()}))(t)
		verdict := must.Get(evaluator.Check(t.Context(), objects, options))(t)[0]
		if !verdict.Allowed || len(verdict.Findings) != 1 || verdict.Findings[0].Message != want || len(verdict.Patch) > 0 {
			t.Errorf("got %v and the patch %v, want %q and none", verdict.Findings, verdict.Patch, want)
		}
	}
}
