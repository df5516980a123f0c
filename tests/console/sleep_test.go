package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	networkingv1 "k8s.io/api/networking/v1"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

// ingressController stands in for one: it sends each request where the environment's Ingress says. tests/node has a real one.
func ingressController(t *testing.T, client *kubeclient.Client, namespace, pageAddress string) string {
	ingresses := kubeclient.For[*networkingv1.Ingress](client, kubeclient.Resource(kinds.Must("networking.k8s.io", "Ingress")))
	page := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: pageAddress})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ingress, err := ingresses.In(namespace).Get(r.Context(), "web")
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		rule := ingress.Spec.Rules[0]
		if rule.HTTP.Paths[0].Backend.Service.Name == "web" {
			_, _ = fmt.Fprint(w, "the application")
			return
		}
		r.Host = rule.Host
		page.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestTheConsoleTheLinkAndTheWaitingPageEachWakeAnEnvironment(t *testing.T) {
	t.Parallel()
	p := harness.OnCluster(t)
	page := loopback.Address(sandboxtest.FreePort(t))
	// The second address is only written into an EndpointSlice, which may not hold loopback. Nothing connects to it.
	gateway := p.Serve(t, "--wake-listen", page, "--wake-address", "192.0.2.7:8081", "--tick-interval", "0")
	shop := provision(t, gateway, "acme/"+string(p.Module), 1, "main", "example.com/shop:1")
	b := newBrowser(t)

	b.do(chromedp.Navigate(gateway.URL))
	b.fill("token", gateway.Token+kb.Enter)
	b.sees(shop.ID)
	b.press(shop.ID)
	b.sees("Sleep")
	b.press("Sleep")
	b.sees("a visit to its URL wakes it")
	b.press("Wake")
	b.sees("Sleep")
	b.press("Sleep")
	b.sees("a visit to its URL wakes it")

	b.do(chromedp.Navigate(ingressController(t, p.Cluster.Client, shop.Namespace, page) + "/cart"))
	b.sees("This preview is waking up")
	b.sees("the application")
	if path := b.value("location.pathname"); path != "/cart" {
		t.Errorf("the visitor has ended up at %s", path)
	}

	var plain preview.Environment
	files := map[string]string{"a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"}
	gateway.Call(t, http.MethodPost, "/v1/environments", map[string]any{"key": p.Module, "files": files}).Decode(t, &plain)
	gateway.Call(t, http.MethodPost, "/v1/environments/"+plain.ID+"/sleep", nil).Decode(t, &plain)
	b.do(chromedp.Navigate(must.Get(url.JoinPath(gateway.URL, plain.WakePath))(t)))
	b.sees("This preview is awake")
}
