package faults_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/apiproxy"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

func TestAConnectionDroppedAfterAnyWriteLosesNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t, harness.OnCluster(t))
	victim, tapped := s.victim(t)
	prs := eachStep(t, func(pr int) bool {
		reached := atWrite(tapped, pr, func(deliver func() int) { deliver(); panic(http.ErrAbortHandler) })
		if victim.request(t, pr, oldCommit) != nil {
			must.Succeed(t, victim.request(t, pr, oldCommit))
		}
		return reached()
	})
	for pr, commit := range s.converge(t, prs...) {
		if commit != oldCommit {
			t.Errorf("dropped after write %d, it came to %q", pr, commit)
		}
	}
}

func TestThrottlingFailsNoCall(t *testing.T) {
	t.Parallel()
	s := newScene(t, harness.OnCluster(t))
	victim, tapped := s.victim(t)
	var calls atomic.Int64
	tapped.Inject(func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
		if calls.Add(1)%3 == 1 {
			apiproxy.Throttle(w, r, apiserver)
			return
		}
		apiserver.ServeHTTP(w, r)
	})

	for _, sha := range []string{oldCommit, newCommit, ""} {
		must.Succeed(t, victim.request(t, 1, sha))
		sandboxtest.Eventually(t, func() error { // with no tick: the call itself did all the work
			if got, err := s.settled(t, 1); err != nil || got == sha {
				return err
			}
			return fmt.Errorf("it is not at %q", sha)
		})
	}
}

func TestASlowApiserverLeavesTheRestToTick(t *testing.T) {
	t.Parallel()
	s := newScene(t, harness.OnCluster(t))
	s.postern = s.postern.With("POSTERN_REQUEST_TIMEOUT", "15s")
	victim, tapped := s.victim(t)
	tapped.SetHook(func(call apiproxy.Call, deliver func() int) bool {
		if call.Writes() && strings.Contains(call.Path, "deployments") {
			<-t.Context().Done()
			return false
		}
		deliver()
		return true
	})
	must.Succeed(t, victim.request(t, 1, oldCommit))
	s.steady.status(t, 1).Expect(t, http.StatusOK, `"status":"provisioning"`)
	if commits := s.converge(t, 1); commits[1] != oldCommit {
		t.Errorf("got %v", commits)
	}
}

func TestAGatewayOutlivesItsApiserverAndItsToken(t *testing.T) {
	t.Parallel()
	cluster, controlPlane := sandboxtest.Private(t)
	postern := harness.New(t).On(cluster, "postern").With("POSTERN_REQUEST_TIMEOUT", "5s")
	first, second := administrator(t, cluster, "first"), administrator(t, cluster, "second")
	tokenFile := postern.WriteFile(t, "token", first)
	kubeconfig := postern.WriteFile(t, "kubeconfig", fmt.Sprintf(`current-context: a
contexts: [{name: a, context: {cluster: a, user: a}}]
clusters: [{name: a, cluster: {server: %q, certificate-authority-data: %s}}]
users: [{name: a, user: {tokenFile: %q}}]`, cluster.Config.Server, base64.StdEncoding.EncodeToString(cluster.Config.CAData), tokenFile))
	s := newScene(t, postern.With("KUBECONFIG", kubeconfig))
	push := func(sha string) {
		t.Helper()
		sandboxtest.Eventually(t, func() error { return s.steady.request(t, 1, sha) })
		if commits := s.converge(t, 1); commits[1] != sha {
			t.Fatalf("got %v, want %s", commits, sha)
		}
	}
	push(oldCommit)

	must.Succeed(t, controlPlane.SignalAPIServer(syscall.SIGSTOP))
	s.steady.status(t, 1).Expect(t, http.StatusGatewayTimeout, cluster.Config.Server)
	controlPlane.StopAPIServer()
	s.steady.status(t, 1).Expect(t, http.StatusServiceUnavailable, cluster.Config.Server)
	s.steady.Call(t, http.MethodGet, "/readyz", nil).Expect(t, http.StatusOK)
	must.Succeed(t, controlPlane.StartAPIServer(t.Context()))
	push(newCommit)

	postern.WriteFile(t, "token", second)
	accounts := kubeclient.For[*corev1.ServiceAccount](cluster.Client, kubeclient.ServiceAccounts).In("default")
	must.Succeed(t, accounts.Delete(t.Context(), "first", kubeclient.DeleteOptions{}))
	revoked := cluster.As(t, first).Client
	sandboxtest.Eventually(t, func() error {
		s.steady.status(t, 1).Expect(t, http.StatusOK)
		if _, err := revoked.Version(t.Context()); !apierrors.IsUnauthorized(err) {
			return errors.New("the first token still works")
		}
		return nil
	})
	s.steady.status(t, 1).Expect(t, http.StatusOK, `"status":"ready"`)
}

// administrator gives the token of a new service account that may do anything.
func administrator(t *testing.T, cluster *sandboxtest.Cluster, name string) string {
	meta := metav1.ObjectMeta{Name: name}
	accounts := kubeclient.For[*corev1.ServiceAccount](cluster.Client, kubeclient.ServiceAccounts).In("default")
	_, err := accounts.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: meta})
	must.Succeed(t, err)
	bindings := kubeclient.Resource{Group: rbacv1.GroupName, Version: "v1", Kind: "ClusterRoleBinding", Plural: "clusterrolebindings"}
	_, err = kubeclient.For[*rbacv1.ClusterRoleBinding](cluster.Client, bindings).Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "default", Name: name}},
	})
	must.Succeed(t, err)
	return cluster.Token(t, "default", name)
}
