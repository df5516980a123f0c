package kubeclient_test

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"postern.dev/postern/internal/sandbox/apiproxy"
	"postern.dev/postern/kubeclient"
)

func TestAListInProtobufGivesWhatJSONDoes(t *testing.T) {
	client, namespace, maps := realMaps(t)
	ctx, options := t.Context(), kubeclient.ListOptions{LabelSelector: "from=test"}
	created := ok(maps.Create(ctx, configMap("a", "é")))(t)
	proxy := apiproxy.New(t, client)
	var accepted atomic.Value
	proxy.Inject(func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
		accepted.Store(r.Header.Get("Accept"))
		apiserver.ServeHTTP(w, r)
	})
	askedForProtobuf := func() bool { return strings.Contains(fmt.Sprint(accepted.Load()), "protobuf") }

	typed := kubeclient.For[*corev1.ConfigMap](proxy.Client, kubeclient.ConfigMaps).In(namespace)
	if diff := cmp.Diff([]*corev1.ConfigMap{created}, ok(typed.Collect(ctx, options))(t)); diff != "" || !askedForProtobuf() {
		t.Errorf("it asked for %s, and the list differs by %q", accepted.Load(), diff)
	}
	_, err := typed.List(ctx, kubeclient.ListOptions{FieldSelector: "colour=red"})
	if !apierrors.IsBadRequest(err) || !strings.HasPrefix(err.Error(), `"colour" is not a known field selector`) {
		t.Errorf("a refusal in protobuf reads as: %v", err)
	}

	// This type has ObjectMeta's Unmarshal method, which would misread a whole object.
	type ConfigMap struct {
		metav1.ObjectMeta `json:"metadata"`
		Data              map[string]string `json:"data"`
	}
	own := ok(kubeclient.For[*ConfigMap](proxy.Client, kubeclient.ConfigMaps).In(namespace).Collect(ctx, options))(t)
	if len(own) != 1 || own[0].Data["key"] != "é" || askedForProtobuf() {
		t.Errorf("a type of the caller's own asked for %s, and gave %v", accepted.Load(), own)
	}
}

func TestAnEmptyPageHasItemsThatAreNotNil(t *testing.T) {
	_, _, maps := realMaps(t)
	page := ok(maps.List(t.Context(), kubeclient.ListOptions{LabelSelector: "from=test"}))(t)
	if page.Items == nil || len(page.Items) > 0 || page.ResourceVersion == "" {
		t.Errorf("got %#v", page)
	}
}

func TestAListInProtobufThatIsCutShortNeverPassesForAShorterOne(t *testing.T) {
	apiserver, namespace, maps := realMaps(t)
	ctx := t.Context()
	ok(maps.Create(ctx, configMap("a", "1")))(t)
	ok(maps.Create(ctx, configMap("b", "2")))(t)
	answer, err := apiserver.Do(ctx, kubeclient.Request{
		Path:   ok(kubeclient.ConfigMaps.Path(namespace))(t),
		Query:  url.Values{"labelSelector": {"from=test"}},
		Header: http.Header{"Accept": {runtime.ContentTypeProtobuf}},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	whole := ok(io.ReadAll(answer.Body))(t)

	client, _ := scripted(t, kubeclient.Config{}, func(call int32, w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(whole[:call]) })
	for length := 1; length <= len(whole); length++ {
		page, err := kubeclient.For[*corev1.ConfigMap](client, kubeclient.ConfigMaps).List(ctx, kubeclient.ListOptions{})
		if mustBeWhole := err == nil || length == len(whole); mustBeWhole && len(page.Items) != 2 {
			t.Fatalf("the first %d bytes of %d gave %d items, and the error %v", length, len(whole), len(page.Items), err)
		}
	}
}

func TestAnItemThatCannotBeReadIsNotMistakenForAnotherServersAnswer(t *testing.T) {
	for body, want := range map[string]string{
		`{"items": [{"metadata": {"creationTimestamp": "soon"}}], "kind": "ConfigMapList"}`: `parsing time "soon"`,
		`{"items": [{"data": 1}], "kind": "ConfigMapList"}`:                                 "cannot unmarshal number",
		`{"items": [null], "kind": "ConfigMapList"}`:                                        "not a Kubernetes list",
		`{"items": [{}]}`:  "not a Kubernetes list",
		`<h1>Sign in</h1>`: "not a Kubernetes list",
	} {
		client, _ := scripted(t, kubeclient.Config{}, func(_ int32, w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
		_, err := kubeclient.For[*corev1.ConfigMap](client, kubeclient.ConfigMaps).List(t.Context(), kubeclient.ListOptions{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", body, err, want)
		}
	}
}
