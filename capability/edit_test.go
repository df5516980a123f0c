package capability

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"
)

type failer interface {
	Helper()
	Fatal(...any)
}

func parse(t failer, text string) (fields map[string]any) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&fields); err != nil {
		t.Fatal(err)
	}
	return fields
}

func edited[T metav1.Object](t failer, stored map[string]any, change func(T)) map[string]any {
	t.Helper()
	object, err := decode[T](stored)
	if err != nil {
		t.Fatal(err)
	}
	before, err := encode(object)
	if err != nil {
		t.Fatal(err)
	}
	change(object)
	result, err := applyEdits(stored, before, object)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func expectEdit[T metav1.Object](t *testing.T, stored string, change func(T), want string) {
	t.Helper()
	original := parse(t, stored)
	if diff := cmp.Diff(parse(t, want), edited(t, original, change)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	if diff := cmp.Diff(parse(t, stored), original); diff != "" {
		t.Errorf("the edit changed its input:\n%s", diff)
	}
}

func TestATypedEditChangesOnlyWhatTheCallbackChanged(t *testing.T) {
	const a, b = `{"name":"a","image":"a:1","future":8611686018427387904}`, `{"name":"b","image":"b:1","future":"b"}`
	pod := func(spec string) string { return `{"metadata":{"name":"p"},"future":1.10,"spec":{` + spec + `}}` }
	both := pod(`"containers":[` + a + `,` + b + `]`)
	for name, tc := range map[string]struct {
		stored string
		change func(*corev1.PodSpec)
		want   string
	}{
		"nothing": {both, func(*corev1.PodSpec) {}, both},
		"one field of an element": {both, func(s *corev1.PodSpec) { s.Containers[1].Image = "b:2" },
			pod(`"containers":[` + a + `,{"name":"b","image":"b:2","future":"b"}]`)},
		"an element is added in front and another edited": {both, func(s *corev1.PodSpec) {
			s.Containers = slices.Insert(s.Containers, 0, corev1.Container{Name: "c", Image: "b:1"})
			s.Containers[2].Image = "b:2"
		}, pod(`"containers":[{"name":"c","image":"b:1"},` + a + `,{"name":"b","image":"b:2","future":"b"}]`)},
		"the first element is removed": {both, func(s *corev1.PodSpec) { s.Containers = s.Containers[1:] }, pod(`"containers":[` + b + `]`)},
		"elements are reordered": {both, func(s *corev1.PodSpec) { slices.Reverse(s.Containers) },
			pod(`"containers":[` + b + `,` + a + `]`)},
		"an element is renamed": {both, func(s *corev1.PodSpec) { s.Containers[1].Name = "c" },
			pod(`"containers":[` + a + `,{"name":"c","image":"b:1","future":"b"}]`)},
		"an element is replaced by a stranger": {both, func(s *corev1.PodSpec) { s.Containers[1] = corev1.Container{Name: "c", Image: "c:1"} },
			pod(`"containers":[` + a + `,{"name":"c","image":"c:1"}]`)},
		"an element without a name": {pod(`"tolerations":[{"key":"k","future":true}]`), func(s *corev1.PodSpec) {
			s.Tolerations = []corev1.Toleration{{Key: "new"}, {Key: "k", Value: "v"}}
		}, pod(`"tolerations":[{"key":"new"},{"key":"k","value":"v","future":true}]`)},
		"deliberate zeros are kept": {pod(``), func(s *corev1.PodSpec) {
			s.AutomountServiceAccountToken = new(false)
			s.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
		}, pod(`"automountServiceAccountToken":false,"volumes":[{"name":"v","emptyDir":{}}]`)},
		"stored zeros and spellings are kept": {pod(`"hostPID":false,"nodeSelector":{},"overhead":{"cpu":"0.5"}`),
			func(s *corev1.PodSpec) { s.Hostname = "h" }, pod(`"hostPID":false,"nodeSelector":{},"overhead":{"cpu":"0.5"},"hostname":"h"`)},
		"fields are cleared": {pod(`"hostPID":true,"securityContext":{"runAsUser":1}`),
			func(s *corev1.PodSpec) { s.HostPID, s.SecurityContext = false, nil }, pod(``)},
	} {
		t.Run(name, func(t *testing.T) {
			expectEdit(t, tc.stored, func(pod *corev1.Pod) { tc.change(&pod.Spec) }, tc.want)
		})
	}
}

func TestAnOwnStructAddsZeroValuesOnlyToWhatIsNew(t *testing.T) {
	type part struct {
		Name   string `json:"name"`
		Weight int    `json:"weight"`
	}
	type widget struct {
		metav1.ObjectMeta `json:"metadata"`
		Spec              struct {
			Size  int             `json:"size"`
			Color string          `json:"color"`
			Parts map[string]part `json:"parts"`
		} `json:"spec"`
		Status part `json:"status"`
	}
	expectEdit(t, `{"kind":"Widget","spec":{"size":3,"other":[null]}}`, func(w *widget) {
		w.Spec.Size, w.Spec.Parts = 0, map[string]part{"p": {Name: "n"}}
	}, `{"kind":"Widget","spec":{"size":0,"other":[null],"parts":{"p":{"name":"n","weight":0}}}}`)
}

func TestAnUnstructuredEditKeepsDigits(t *testing.T) {
	expectEdit(t, `{"kind":"W","n":8611686018427387904,"huge":123456789012345678901234567890,"f":1.10}`,
		func(u *unstructured.Unstructured) { u.Object["zero"] = 0 },
		`{"kind":"W","n":8611686018427387904,"huge":123456789012345678901234567890,"f":1.10,"zero":0}`)
}

func TestUnknownFieldsFollowTheirElementThroughAnyEdits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var containers []any
		for i := range rapid.IntRange(1, 5).Draw(t, "containers") {
			name := "old" + strconv.Itoa(i)
			containers = append(containers, map[string]any{"name": name, "image": "same", "future": name})
		}
		var want []corev1.Container
		result := edited(t, map[string]any{"spec": map[string]any{"containers": containers}}, func(pod *corev1.Pod) {
			want = rapid.Permutation(pod.Spec.Containers).Draw(t, "order")
			want = want[:rapid.IntRange(1, len(want)).Draw(t, "kept")]
			for i := range want {
				want[i].Image = rapid.SampledFrom([]string{"same", "other", ""}).Draw(t, "image")
			}
			for i := range rapid.IntRange(0, 2).Draw(t, "added") {
				want = slices.Insert(want, rapid.IntRange(0, len(want)).Draw(t, "at"), corev1.Container{Name: "new" + strconv.Itoa(i), Image: "new"})
			}
			pod.Spec.Containers = want
		})
		pod, err := decode[*corev1.Pod](result)
		if err != nil || !cmp.Equal(pod.Spec.Containers, want) {
			t.Fatalf("got %v (%v), want %v", result, err, want)
		}
		for _, element := range as[[]any](as[map[string]any](result["spec"])["containers"]) {
			fields := as[map[string]any](element)
			if old := strings.HasPrefix(as[string](fields["name"]), "old"); old && fields["future"] != fields["name"] || !old && len(fields) != 2 {
				t.Fatalf("the element came out as %v", fields)
			}
		}
	})
}
