package node_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness/realnode"
)

const sleeper = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: ` + realnode.BusyBoxImage + `
          command: [sh, -c, "echo the shop is open >/tmp/index.html; exec httpd -f -p 8080 -h /tmp"]
          readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {minReplicas: 1, maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web, annotations: {traefik.ingress.kubernetes.io/router.middlewares: login@file}}
spec:
  rules:
    - host: "{{ postern.namespace }}.preview.example.com"
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}
`

func TestAVisitThroughTraefikAndItsLoginWakesAPreviewAndOpensNothingOfTheGateway(t *testing.T) {
	t.Parallel()
	s := realnode.Shared(t).Site(t, "")
	s.Run(t, "install").Expect(t, 0)
	remote := s.Remote(t)
	s.WriteFile(t, "app.yaml", sleeper)
	var shop environment
	remote.Run(t, "provision", "-f", "app.yaml", "--key", string(s.Module), "--wait", "-o", "json").Expect(t, 0).Decode(t, &shop)
	s.Node.LogOnFailure(t, shop.Namespace)
	signedIn := strings.Replace(shop.URL, "://", "://visitor:letmein@", 1)
	s.Node.AwaitPage(t, signedIn, "the shop is open")

	remote.Run(t, "sleep", shop.ID).Expect(t, 0, "asleep", "a visit to its URL wakes it")
	sandboxtest.Eventually(t, func() error {
		if pods := s.Node.Pods(t, shop.Namespace, ""); len(pods) > 0 {
			return fmt.Errorf("%d pods still run", len(pods))
		}
		return nil
	})
	s.Node.Ingress(t, shop.URL).Call(t, http.MethodGet, "/", nil).Expect(t, http.StatusUnauthorized)
	remote.Run(t, "tick").Expect(t, 0)
	remote.Run(t, "status", shop.ID).Expect(t, 0, "asleep")

	visitor := s.Node.Ingress(t, signedIn)
	sandboxtest.Eventually(t, func() error {
		reply := must.Get(visitor.Try(t, http.MethodGet, "/openapi.json", nil))(t)
		if reply.Status != http.StatusServiceUnavailable || !strings.Contains(reply.Body, "This preview is waking up") {
			return fmt.Errorf("want the waiting page, got %s", reply)
		}
		return nil
	})
	s.Node.AwaitPage(t, signedIn, "the shop is open")
	remote.Run(t, "status", shop.ID).Expect(t, 0, "Status:      ready")
}
