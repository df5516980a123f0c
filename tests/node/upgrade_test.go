package node_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness/realnode"
)

const reviewers = 4

var cutOff = regexp.MustCompile(`failed to call webhook: .*: (EOF|connection reset by peer|broken pipe)$`)

// reviewContinually sends good and bad pods through admission until the test ends. Any wrong or missing verdict fails it,
// except that as many calls may be cut off as mayBeCutOff holds.
func reviewContinually(t *testing.T, node *realnode.Node, namespace string, mayBeCutOff *atomic.Int64) {
	var (
		group    sync.WaitGroup
		stopped  atomic.Bool
		answered atomic.Int64
	)
	for worker := range reviewers {
		group.Go(func() {
			for !stopped.Load() {
				// The test's own context ends before the workers are stopped.
				err := review(context.WithoutCancel(t.Context()), node, namespace, worker%2 == 0)
				if err != nil && cutOff.MatchString(err.Error()) && mayBeCutOff.Add(-1) >= 0 {
					t.Logf("after %d reviews: %v", answered.Load(), err)
					continue
				}
				if err != nil {
					t.Errorf("after %d reviews: %v", answered.Load(), err)
					return
				}
				answered.Add(1)
				time.Sleep(100 * time.Millisecond) // leaves the machine to the other tests
			}
		})
	}
	t.Cleanup(func() {
		stopped.Store(true)
		group.Wait()
		t.Logf("%d reviews", answered.Load())
		if answered.Load() == 0 {
			t.Error("there was no load")
		}
	})
}

// awaitReplicas waits until admission has just two pods, both ready and both as wanted.
func awaitReplicas(t *testing.T, s realnode.Site, wanted func(*corev1.Pod) bool) (pods []*corev1.Pod) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		pods = s.Node.Pods(t, s.Module.SystemNamespace(), "")
		for _, pod := range pods {
			if statuses := pod.Status.ContainerStatuses; !wanted(pod) || len(statuses) == 0 || !statuses[0].Ready {
				return fmt.Errorf("%s is old or not ready", pod.Name)
			}
		}
		if len(pods) != 2 {
			return fmt.Errorf("there are %d pods", len(pods))
		}
		return nil
	})
	return pods
}

func trustedAuthorities(t *testing.T, s realnode.Site) []byte {
	t.Helper()
	configurations := kubeclient.For[*admissionv1.ValidatingWebhookConfiguration](s.Node.Client, webhook.Validating)
	return must.Get(configurations.Get(t.Context(), string(s.Module)))(t).Webhooks[0].ClientConfig.CABundle
}

func TestNoReviewFailsInAnUpgradeARotationOrTheLossOfAReplica(t *testing.T) {
	t.Parallel()
	const configuration = "policies: [builtin:baseline, builtin:harden]\nfunctions: [mutate, validate]\nupkeep: {overlap: 8s}"
	node := realnode.Shared(t)
	s := node.Site(t, configuration).Using(t, node.Released(t), configuration)
	s.Run(t, "install").Expect(t, 0)
	var mayBeCutOff atomic.Int64
	reviewContinually(t, node, judgedNamespace(t, s), &mayBeCutOff)
	kubectl, inSystem := s.Tool(t, programs.Kubectl), "--namespace="+s.Module.SystemNamespace()

	// A replica of the first release closes the apiserver's connections without warning as it stops,
	// and so cuts off a call that is being sent in that instant. No later release can change that.
	t.Log("the upgrade from the first release")
	mayBeCutOff.Store(2 * reviewers)
	s = s.Using(t, node.Current(), configuration)
	s.Run(t, "install").Expect(t, 0)
	awaitReplicas(t, s, func(pod *corev1.Pod) bool { return pod.Spec.Containers[0].Image == realnode.PosternImage })
	mayBeCutOff.Store(0)

	t.Log("an upgrade of this release")
	s = s.Using(t, node.Current(), configuration+"\nrequestTimeout: 40s")
	before := node.Pods(t, s.Module.SystemNamespace(), "")
	s.Run(t, "install").Expect(t, 0)
	pods := awaitReplicas(t, s, func(pod *corev1.Pod) bool { return pod.Name != before[0].Name && pod.Name != before[1].Name })

	t.Log("a new authority")
	old := trustedAuthorities(t, s)
	inStore := "--namespace=" + s.Module.StoreNamespace()
	kubectl.Run(t, "patch", "secret", string(s.Module)+"-ca", inStore, "--patch", `{"data": {"tls.crt": ""}}`).Expect(t, 0)
	sandboxtest.Eventually(t, func() error {
		if bytes.Contains(trustedAuthorities(t, s), old) {
			return errors.New("the old authority is still trusted")
		}
		return nil
	})

	// The apiserver keeps its connection to one replica. Only losing each in turn is sure to hit that one.
	for _, lost := range pods {
		t.Log("the loss of", lost.Name)
		kubectl.Run(t, "delete", "pod", lost.Name, inSystem, "--wait=false").Expect(t, 0)
		awaitReplicas(t, s, func(pod *corev1.Pod) bool { return pod.Name != lost.Name })
	}
}
