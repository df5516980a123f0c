package install_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

const tierMutator = `
apiVersion: mutations.gatekeeper.sh/v1
kind: AssignMetadata
metadata: {name: tier}
spec: {match: {namespaces: [shop]}, location: metadata.labels.tier, parameters: {assign: {value: web}}}
`

// The commands are those of docs/policies/from-gatekeeper.md. The test only plays the kubelet, which starts and stops processes.
func TestTheMoveFromGatekeeperLeavesNoMomentUnguarded(t *testing.T) {
	t.Parallel()
	s := privateSite(t)
	steps := migrationSteps(t)
	must.Succeed(t, create(t.Context(), s.Cluster.Client, "{apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: unowned}}"))
	gatekeeper := harness.InstallGatekeeper(t, s.Cluster)
	gatekeeper.Apply(t, parse(t, withParameter(labelTemplate+"---"+labelConstraint+"---"+tierMutator, "label"))...)
	gatekeeper.Register(t)
	s.awaitRefusal(t, "ConfigMap", "shop", "a", "validation.gatekeeper.sh")
	expectNoTrace := func(kinds string) {
		t.Helper()
		shown := must.Get(s.kubectl(t, "", "get", kinds, "--output=yaml"))(t)
		if strings.Contains(shown, ": postern") {
			t.Errorf("Postern has written to %s", kinds)
		}
	}
	stop := s.refuseContinually(t)

	// Shadow.
	s.shell(t, steps[0]).Expect(t, 0)
	installed := make(chan harness.Result, 1)
	go func() { installed <- s.shell(t, steps[1]) }()
	sandboxtest.Eventually(t, func() error {
		_, err := kubeclient.For[*appsv1.Deployment](s.Cluster.Client, kubeclient.Deployments).In(s.system).Get(t.Context(), s.name)
		return err
	})
	shadow := s.startAdmission(t, 1)[0]
	(<-installed).Expect(t, 0)

	// Compare.
	sandboxtest.Eventually(t, func() error {
		if !strings.Contains(shadow.Output(), "it lacks the label owner") {
			return fmt.Errorf("no denial in the log:\n%s", shadow.Output())
		}
		return nil
	})
	// No kubelet serves logs here, so that command only lists the pods that it would read.
	compare := strings.NewReplacer("kubectl logs", "kubectl get pods", "--tail 1000", "--output name").Replace(steps[2])
	s.shell(t, compare).Expect(t, 1, "owned", "pod/postern-", "unowned", "it lacks the label owner")
	expectNoTrace("constrainttemplates,needslabel,assignmetadata,customresourcedefinitions")
	rights := must.Get(s.kubectl(t, "", "get", "clusterrole", "postern-admission", "--output=yaml"))(t)
	if strings.Contains(rights, "/status") || strings.Contains(rights, "- create") {
		t.Errorf("it may write in shadow mode:\n%s", rights)
	}

	// Switch.
	s.shell(t, steps[3]).Expect(t, 0)
	s.startAdmission(t, 1)
	shadow.Kill()
	s.awaitShown(t, "customresourcedefinition exceptions.postern.dev", "Established")
	expectNoTrace("constrainttemplates,needslabel,assignmetadata")

	// Remove.
	s.shell(t, steps[4]).Expect(t, 0, "gatekeeper-validating-webhook-configuration", "gatekeeper-mutating-webhook-configuration")
	gatekeeper.Process.Kill()
	s.awaitRefusal(t, "ConfigMap", "shop", "a", `"validate.postern.dev" denied the request: [owned] it lacks the label owner`)
	s.awaitShown(t, "needslabel owned", "enforced: true id: postern")
	s.awaitShown(t, "assignmetadata tier", "enforced: true id: postern")
	s.awaitShown(t, "constrainttemplate needslabel", "id: postern", "created: true")
	s.apply(t, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: later, labels: {owner: a}}}")
	s.awaitShown(t, "configmap later --namespace shop", "tier: web")
	stop()

	// The kind that Gatekeeper defined takes a parameter that it did not know.
	s.apply(t, withParameter(labelTemplate, "key"))
	s.awaitShown(t, "customresourcedefinition needslabel.constraints.gatekeeper.sh", "postern.dev/defined-by")
	sandboxtest.Eventually(t, func() error {
		s.apply(t, strings.Replace(withParameter(labelConstraint, "key"), "key: owner", "key: team", 1))
		return refusal(s.try(t, "ConfigMap", "shop", "a"), "it lacks the label team")
	})
}

// migrationSteps gives the shell code of each numbered step.
func migrationSteps(t *testing.T) (steps []string) {
	page := readFile(t, sandboxtest.Repository(t, "docs", "policies", "from-gatekeeper.md"))
	page, _, _ = strings.Cut(page, "## Moving the policies to files")
	for _, block := range regexp.MustCompile("(?s)\n   ```sh(\n.*?)\n   ```").FindAllStringSubmatch(page, -1) {
		steps = append(steps, strings.ReplaceAll(block[1], "\n   ", "\n"))
	}
	if len(steps) != 5 {
		t.Fatalf("the page has %d steps, and the test knows 5", len(steps))
	}
	return steps
}

// shell runs code that calls postern and kubectl.
func (s site) shell(t *testing.T, code string) harness.Result {
	folders := []string{filepath.Dir(s.Binary), filepath.Dir(sandboxtest.Program(t, programs.Kubectl)), os.Getenv("PATH")}
	shell := s.With("PATH", strings.Join(folders, string(os.PathListSeparator)))
	shell.Binary = "sh"
	return shell.Run(t, "-e", "-c", code)
}

// refuseContinually sends a violation through the apiserver until stop is called, and fails the test if it is ever admitted.
func (s site) refuseContinually(t *testing.T) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var group sync.WaitGroup
	group.Go(func() {
		refusals := 0
		for ; retry.Pause(ctx, 50*time.Millisecond) == nil; refusals++ {
			if s.try(t, "ConfigMap", "shop", "a") == nil {
				t.Errorf("a violation was admitted, after %d refusals", refusals)
				return
			}
		}
		t.Logf("%d refusals", refusals)
	})
	stop = func() {
		cancel()
		group.Wait()
	}
	t.Cleanup(stop)
	return stop
}
