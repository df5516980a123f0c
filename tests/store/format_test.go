package store_test

import (
	"bytes"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/state"
	"postern.dev/postern/kubeclient"
)

const fixtureKey = "https://example.com/a-b"

func (i install) configMaps() kubeclient.Collection[*corev1.ConfigMap] {
	return kubeclient.For[*corev1.ConfigMap](i.cluster.Client, kubeclient.ConfigMaps).In(i.name.StoreNamespace())
}

func (i install) plantFixture(t *testing.T, edit func(*corev1.ConfigMap)) *corev1.ConfigMap {
	t.Helper()
	text, err := os.ReadFile("testdata/item-format-1.yaml")
	must.Succeed(t, err)
	var fixture *corev1.ConfigMap
	must.Succeed(t, yaml.UnmarshalStrict(bytes.ReplaceAll(text, []byte("MODULE"), []byte(i.name)), &fixture))
	fixture.Namespace = i.name.StoreNamespace()
	edit(fixture)
	fixture, err = state.CreateIn(t.Context(), i.cluster.Client, i.name, i.configMaps(), fixture)
	must.Succeed(t, err)
	return fixture
}

func TestAnItemOfFormat1IsRead(t *testing.T) {
	t.Parallel()
	in := newInstall(t, "")
	in.plantFixture(t, func(*corev1.ConfigMap) {})
	item, err := in.replica(t).Get(t.Context(), fixtureKey)
	if err != nil || string(item.Value) != "\xff\x00old" || !item.ExpiresAt.Equal(time.Date(2100, 1, 1, 0, 0, 0, 5e8, time.UTC)) {
		t.Errorf("read %q until %s: %v", item.Value, item.ExpiresAt, err)
	}
}

func TestAnItemThatIsNotUnderstoodIsRefusedByNameAndLeftAlone(t *testing.T) {
	t.Parallel()
	for want, edit := range map[string]func(*corev1.ConfigMap){
		"has format 2, and this Postern reads up to format 1": func(c *corev1.ConfigMap) { c.Annotations["postern.dev/format"] = "2" },
		"its name does not go with its key":                   func(c *corev1.ConfigMap) { c.Data["key"] = "edited" },
	} {
		ctx, in := t.Context(), newInstall(t, "")
		in.now = func() time.Time { return time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC) } // long expired
		planted, r := in.plantFixture(t, edit), in.replica(t)
		read := capability.Item{Key: fixtureKey, Version: planted.ResourceVersion}
		for operation, err := range map[string]error{
			"Get":              errorOf(r.Get(ctx, fixtureKey)),
			"List":             errorOf(r.List(ctx, "")),
			"Set":              errorOf(r.Set(ctx, fixtureKey, nil, capability.Forever)),
			"Create":           errorOf(r.Create(ctx, fixtureKey, nil, capability.Forever)),
			"CompareAndSwap":   errorOf(r.CompareAndSwap(ctx, read, nil, capability.Forever)),
			"Delete":           r.Delete(ctx, fixtureKey),
			"CompareAndDelete": r.CompareAndDelete(ctx, read),
			"Clear":            r.Clear(ctx),
			"Sweep":            errorOf(r.all.Sweep(ctx)),
			"Export":           errorOf(r.all.Export(ctx, "")),
		} {
			if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), planted.Name) {
				t.Errorf("%s = %v, want %q", operation, err, want)
			}
		}
		if after, err := in.configMaps().Get(ctx, planted.Name); err != nil || after.ResourceVersion != planted.ResourceVersion {
			t.Errorf("the item was written or removed: %v", err)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }
