package capability

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

func TestContainersCanBeEditedInAllThreeLists(t *testing.T) {
	spec := corev1.PodSpec{
		InitContainers: make([]corev1.Container, 1), Containers: make([]corev1.Container, 1),
		EphemeralContainers: make([]corev1.EphemeralContainer, 1),
	}
	for i, container := range Containers(&spec) {
		container.Name = fmt.Sprint(i)
	}
	if got := spec.InitContainers[0].Name + spec.Containers[0].Name + spec.EphemeralContainers[0].Name; got != "012" {
		t.Errorf("the names are %q", got)
	}
}

func TestLabelsAndAnnotationsWorkOnABareObject(t *testing.T) {
	object := &corev1.Pod{}
	RemoveLabel(object, "a")
	RemoveAnnotation(object, "a")
	for _, key := range []string{"a", "b"} {
		SetLabel(object, key, "label")
		SetAnnotation(object, key, "annotation")
	}
	RemoveLabel(object, "a")
	RemoveAnnotation(object, "b")
	if got := fmt.Sprint(object.Labels, object.Annotations); got != "map[b:label] map[a:annotation]" {
		t.Error(got)
	}
}

func TestOwnedByKnowsTheKindOfAnObjectBuiltInCode(t *testing.T) {
	got := OwnedBy(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "n", UID: "u"}})
	want := []metav1.OwnerReference{{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRole", Name: "n", UID: "u",
		Controller: new(true)}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAnItemPrintsWithoutItsValue(t *testing.T) {
	item := Item{Key: "k", Value: []byte("hunter2")}
	var logged strings.Builder
	slog.New(slog.NewJSONHandler(&logged, nil)).Info("", "item", item)
	if got := fmt.Sprintf("%+v", item); got != `"k" (7 bytes)` || !strings.Contains(logged.String(), `"item":"\"k\" (7 bytes)"`) {
		t.Errorf("printed %s, logged %s", got, &logged)
	}
}

func FuzzSanitizeName(f *testing.F) {
	for _, seed := range []string{"", "-", "my.app", "日本", "feat/a_b+c", strings.Repeat("a", 53) + "-" + strings.Repeat("b", 20)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		name := SanitizeName(text)
		if len(validation.IsDNS1123Label(name)) > 0 || name == SanitizeName(text+"_") {
			t.Errorf("%q gives %q", text, name)
		}
	})
}
