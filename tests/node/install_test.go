package node_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness/realnode"
)

// review sends a pod through admission, as a dry run, and returns an error unless just a privileged one is denied.
func review(ctx context.Context, node *realnode.Node, namespace string, privileged bool) error {
	_, err := kubeclient.For[*corev1.Pod](node.Client.DryRun(), kubeclient.Pods).In(namespace).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "trial"},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "shell", Image: realnode.BusyBoxImage, SecurityContext: &corev1.SecurityContext{Privileged: &privileged},
		}}},
	})
	switch {
	case !privileged:
		return err
	case err == nil || !strings.Contains(err.Error(), "[baseline/privileged]"):
		return fmt.Errorf("want a denial by baseline/privileged, got: %w", err)
	}
	return nil
}

// judgedNamespace gives a namespace in which the install has been seen to deny a pod.
func judgedNamespace(t *testing.T, s realnode.Site) string {
	t.Helper()
	namespace := s.Node.Namespace(t, s.Module.Labels())
	sandboxtest.Eventually(t, func() error { return review(t.Context(), s.Node, namespace, true) })
	return namespace
}

func awaitDeployments(t *testing.T, s realnode.Site) {
	t.Helper()
	s.Tool(t, programs.Kubectl).
		Run(t, "wait", "deployments", "--all", "--namespace", s.Module.SystemNamespace(), "--for=condition=Available", "--timeout=230s").
		Expect(t, 0, "-provisioner condition met", "-redis condition met")
}

func TestEveryWayToInstallComesUpWithRedisAndDeniesAPod(t *testing.T) {
	t.Parallel()
	for way, install := range map[string]func(*testing.T, realnode.Site){
		"postern install": func(t *testing.T, s realnode.Site) { s.Run(t, "install").Expect(t, 0) },
		"the Helm chart": func(t *testing.T, s realnode.Site) {
			s.Run(t, "manifests", "--format", "helm", "--out", "chart").Expect(t, 0)
			// Helm gives the apiserver 32 seconds to make its OpenAPI document, which is too little on a busy machine.
			s.Tool(t, programs.Helm).Run(t, "upgrade", "--install", string(s.Module), "./chart", "--disable-openapi-validation").Expect(t, 0)
		},
		"plain manifests": func(t *testing.T, s realnode.Site) {
			s.Run(t, "manifests", "--out", "deploy").Expect(t, 0)
			s.Tool(t, programs.Kubectl).Run(t, "apply", "--filename", "deploy").Expect(t, 0)
		},
	} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			s := realnode.Shared(t).Site(t, "policies: [builtin:baseline]\ninstall: {redis: {enabled: true}, admission: {replicas: 1}}")
			install(t, s)
			awaitDeployments(t, s)
			must.Succeed(t, review(t.Context(), s.Node, judgedNamespace(t, s), false))
			expectRedisInUse(t, s)
		})
	}
}

// expectRedisInUse checks that the provisioner finds Redis by its Service's name, signs in, and caches there.
func expectRedisInUse(t *testing.T, s realnode.Site) {
	t.Helper()
	api := s.API(t)
	cache := redis.NewClient(&redis.Options{
		Addr: s.Node.ServiceAddress(t, s.Module.SystemNamespace(), string(s.Module)+"-redis"), Password: s.Secret(t, "redisPassword"),
	})
	defer func() { _ = cache.Close() }()

	var made environment
	files := map[string]string{"a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"}
	api.Call(t, http.MethodPost, "/v1/environments", map[string]any{"key": s.Module, "files": files}).Decode(t, &made)
	sandboxtest.Eventually(t, func() error {
		api.Call(t, http.MethodGet, "/v1/environments/"+made.ID, nil).Expect(t, http.StatusOK, `"status"`)
		keys, err := cache.Keys(t.Context(), "*"+string(s.Module)+"*").Result()
		if err == nil && len(keys) == 0 {
			return fmt.Errorf("nothing is cached for %s", made.ID)
		}
		return err
	})
}

func TestInstallSaysWhyAPodDoesNotStart(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ settings, want string }{
		"an image that cannot be pulled": {"image: localhost/absent:1, admission: {replicas: 1}", `"localhost/absent:1"`},
		"a process that exits":           {"admission: {replicas: 1, env: [{name: POSTERN_POLICIES, value: /absent.rego}]}", "/absent.rego"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := realnode.Shared(t).Site(t, "functions: [validate]\ninstall: {"+c.settings+"}")
			install := s.Start(t, "install")
			sandboxtest.Eventually(t, func() error {
				for line := range strings.Lines(install.Output()) {
					if strings.HasPrefix(line, "Waiting for Deployment/") && strings.Contains(line, c.want) {
						return nil
					}
				}
				return fmt.Errorf("want a wait with %s, got:\n%s", c.want, install.Output())
			})
		})
	}
}
