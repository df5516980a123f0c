// Package faults_test kills, freezes and cuts off real gateways and apiservers, and checks that environments converge.
package faults_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/sandbox/apiproxy"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

const oldCommit, newCommit = "aaaaaaa", "bbbbbbb"

// One ConfigMap changes with each commit and another is named after it, so a push both updates and prunes.
const application = `
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {sha: "{{ postern.sha }}"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: "only-{{ postern.sha }}"}, data: {sha: "{{ postern.sha }}"}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: "example.com/shop:{{ postern.sha }}"}]}
`

// A gateway takes the requestes of one repository's pull requests.
type gateway struct {
	*harness.Gateway
	repo string
}

func (g gateway) idOf(pr int) string   { return blueprint.Request{Repo: g.repo, PR: pr}.ID() }
func (g gateway) pathOf(pr int) string { return "/v1/environments/" + g.idOf(pr) }

func (g gateway) status(t *testing.T, pr int) harness.Reply {
	return g.Call(t, http.MethodGet, g.pathOf(pr), nil)
}

// request asks for a commit to be provisioned, or with none for a teardown.
func (g gateway) request(t *testing.T, pr int, sha string) error {
	if sha == "" {
		return succeeded(g.Try(t, http.MethodDelete, g.pathOf(pr), nil))
	}
	return succeeded(g.Try(t, http.MethodPost, "/v1/environments", map[string]any{
		"repo": g.repo, "pr": pr, "sha": sha, "files": map[string]string{"app.yaml": application},
	}))
}

// A scene is one module, with a steady gateway that nothing is done to.
type scene struct {
	postern harness.Postern
	steady  gateway
}

func newScene(t *testing.T, postern harness.Postern) scene {
	postern = postern.With("POSTERN_TICK_INTERVAL", "0s")
	return scene{postern: postern, steady: gateway{postern.Serve(t), "acme/" + string(postern.Module)}}
}

// victim starts a gateway of the same module whose calls go through a tap.
func (s scene) victim(t *testing.T) (gateway, *apiproxy.Proxy) {
	tapped := apiproxy.New(t, s.postern.Cluster.Client)
	return gateway{s.postern.On(tapped.Cluster, s.postern.Module).Serve(t), s.steady.repo}, tapped
}

// atWrite gives the nth write, from 1, to act, and lets every other call pass. It reports whether that write came.
func atWrite(tapped *apiproxy.Proxy, n int, act func(deliver func() int)) (reached func() bool) {
	var writes atomic.Int64
	tapped.SetHook(func(call apiproxy.Call, deliver func() int) bool {
		if call.Writes() && writes.Add(1) == int64(n) {
			act(deliver)
		} else {
			deliver()
		}
		return true
	})
	return func() bool { return writes.Load() >= int64(n) }
}

func succeeded(reply harness.Reply, err error) error {
	if err == nil && reply.Status >= http.StatusMultipleChoices {
		return fmt.Errorf("answered %s", reply)
	}
	return err
}

// converge ticks until the cluster holds exactly what each record desires, and
// gives each pull request's commit, or "" where there is no environment.
func (s scene) converge(t *testing.T, prs ...int) map[int]string {
	t.Helper()
	commits := map[int]string{}
	sandboxtest.Eventually(t, func() (err error) {
		s.steady.Call(t, http.MethodPost, "/v1/tick", nil)
		for _, pr := range prs {
			if commits[pr], err = s.settled(t, pr); err != nil {
				return fmt.Errorf("pull request %d: %w", pr, err)
			}
		}
		return nil
	})
	return commits
}

func (s scene) settled(t *testing.T, pr int) (sha string, err error) {
	var said preview.Environment
	reply := s.steady.status(t, pr)
	if reply.Status == http.StatusOK {
		reply.Decode(t, &said)
	}
	client, namespace := s.postern.Cluster.Client, "pr-"+s.steady.idOf(pr)
	if reply.Status == http.StatusNotFound || said.Status == preview.TornDown {
		if _, err := kubeclient.For[*corev1.Namespace](client, kubeclient.Namespaces).Get(t.Context(), namespace); !apierrors.IsNotFound(err) {
			return "", fmt.Errorf("its namespace may be left behind: %v", err) //nolint:errorlint // it is nil when the namespace is there
		}
		return "", nil
	}
	if said.Status != preview.Ready {
		return "", fmt.Errorf("status is %s", reply)
	}
	sha = said.Vars["sha"]
	options := kubeclient.ListOptions{LabelSelector: preview.Label}
	maps, mapsErr := kubeclient.For[*corev1.ConfigMap](client, kubeclient.ConfigMaps).In(namespace).Collect(t.Context(), options)
	web, webErr := kubeclient.For[*appsv1.Deployment](client, kubeclient.Deployments).In(namespace).Get(t.Context(), "web")
	if err := errors.Join(mapsErr, webErr); err != nil {
		return "", err
	}
	found := []string{web.Spec.Template.Spec.Containers[0].Image}
	for _, configMap := range maps {
		found = append(found, configMap.Name+"="+configMap.Data["sha"])
	}
	if want := fmt.Sprintf("example.com/shop:%[1]s only-%[1]s=%[1]s settings=%[1]s", sha); strings.Join(found, " ") != want {
		return "", fmt.Errorf("the cluster holds %q, want %q", found, want)
	}
	return sha, nil
}
