package main

import (
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/capability/capabilitytest"
)

func ingress(name string, hosts ...string) *networkingv1.Ingress {
	object := &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}
	for _, host := range hosts {
		object.Spec.Rules = append(object.Spec.Rules, networkingv1.IngressRule{Host: host})
	}
	return object
}

func expect(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil && want != "" || err != nil && err.Error() != want {
		t.Fatalf("got %v, want %q", err, want)
	}
}

func TestAHostIsHeldUntilItsIngressLetsGo(t *testing.T) {
	cluster := capabilitytest.NewCluster(uniqueHost())
	defer cluster.Close()
	first := ingress("first", "a.example.com", "b.example.com")
	expect(t, cluster.Create(first), "")
	expect(t, cluster.Advance(10*unconfirmedFor), "")
	expect(t, cluster.Create(ingress("second", "b.example.com")),
		"[unique-host] b.example.com belongs to Ingress shop/first (spec.rules[0].host)")

	first.Spec.Rules = first.Spec.Rules[:1]
	expect(t, cluster.Update(first), "")
	expect(t, cluster.Create(ingress("second", "b.example.com")), "")

	expect(t, cluster.Delete(first), "")
	expect(t, cluster.Create(ingress("third", "a.example.com")), "")
}

func TestTheClaimOfAWriteThatFailedExpires(t *testing.T) {
	cluster := capabilitytest.NewCluster(uniqueHost())
	defer cluster.Close()
	expect(t, cluster.Create(ingress("first")), "")
	expect(t, cluster.Create(ingress("first", "a.example.com")), `ingresses "first" already exists`)

	expect(t, cluster.Create(ingress("second", "a.example.com")),
		"[unique-host] a.example.com belongs to Ingress shop/first (spec.rules[0].host)")
	expect(t, cluster.Advance(unconfirmedFor), "")
	expect(t, cluster.Create(ingress("second", "a.example.com")), "")
}
