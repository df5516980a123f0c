package ready_test

import (
	"testing"
	"time"

	"postern.dev/postern/internal/kube/ready"
)

func TestURL(t *testing.T) {
	const (
		address  = "\nstatus: {loadBalancer: {ingress: [{ip: 203.0.113.10}]}}"
		ingress  = "\n@Ingress.networking.k8s.io web"
		named    = ingress + "\nspec: {rules: [{host: '*.example.com'}, {host: shop.example.com}], tls: [{hosts: ['*.example.com']}]}" + address
		balancer = "\n@Service web\nspec: {type: LoadBalancer, ports: [{port: 9090}, {name: http, port: 8080}]}"
		instance = "\n@App.kro.run shop\nstatus: {url: lb.example.com, links: {admin: 'https://admin.example.com/ui'}, " +
			"bad: 'javascript://alert(1)'}"
	)
	for _, test := range []struct {
		rule         ready.URLRule
		objects, url string
		want         outcome
		reason       string
	}{
		{ready.URLRule{}, "@Service internal", "", isReady, ""},
		{ready.URLRule{}, named + balancer, "https://shop.example.com", isReady, ""},
		{ready.URLRule{}, ingress + address, "http://203.0.113.10", isReady, ""},
		{ready.URLRule{}, named + "\n@Ingress.networking.k8s.io other", "", isReady, ""},
		{ready.URLRule{}, balancer + address, "http://203.0.113.10:8080", isReady, ""},
		{ready.URLRule{}, balancer, "", outcome{ready.Provisioning, ready.Ready}, "Service/web: waiting for an address"},
		{ready.URLRule{Service: "web"}, balancer, "", afterGrace, "Service/web: waiting for an address"},
		{ready.URLRule{Service: "web", Port: 80}, balancer + "\nstatus: {loadBalancer: {ingress: [{ip: '2001:db8::1'}]}}",
			"http://[2001:db8::1]", isReady, ""},
		{ready.URLRule{Ingress: "typo"}, named, "", afterGrace, "Ingress/typo: the URL comes from it, but the environment has none"},
		{ready.URLRule{Host: "pr-7.example.com", Path: "/a b"}, named, "https://pr-7.example.com/a%20b", isReady, ""},
		{ready.URLRule{Route: "r", Scheme: "https"}, "@HTTPRoute.gateway.networking.k8s.io r\nspec: {hostnames: [r.example.com]}",
			"https://r.example.com", isReady, ""},
		{ready.URLRule{Output: "url"}, instance, "http://lb.example.com", isReady, ""},
		{ready.URLRule{Output: "App/shop:links.admin"}, instance, "https://admin.example.com/ui", isReady, ""},
		{ready.URLRule{Output: "later"}, instance, "", afterGrace, "waiting for the output later"},
		{ready.URLRule{Output: "bad"}, instance, "", failsNow, "App/shop: the output bad is not a host or an HTTP URL"},
	} {
		for i, elapsed := range []time.Duration{time.Second, 24 * time.Hour} {
			url, verdict := judgeAfter(t, elapsed, nil).URL(test.rule, objects(t, test.objects))
			if url != test.url || verdict.State != test.want[i] || i == 0 && verdict.Reason != test.reason {
				t.Errorf("%+v after %s:%s\ngot %q, %v", test.rule, elapsed, test.objects, url, verdict)
			}
		}
	}
}
