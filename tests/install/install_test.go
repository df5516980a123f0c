package install_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"postern.dev/postern/infra/installer"
	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/sandbox/node"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

// run gives what a command did, each as "action Kind/name" with MODULE for the module's name.
func (s site) run(t *testing.T, arguments ...string) (actions []string) {
	t.Helper()
	var report installer.Report
	s.Run(t, append(arguments, "-o", "json")...).Expect(t, 0).Decode(t, &report)
	for _, change := range report.Objects {
		actions = append(actions, strings.ReplaceAll(fmt.Sprintf("%s %s", change.Action, change.Ref), s.name, "MODULE"))
	}
	return actions
}

func expectInOrder(t *testing.T, actions []string, wanted ...string) {
	t.Helper()
	rest := actions
	for _, want := range wanted {
		i := slices.Index(rest, want)
		if i < 0 {
			t.Fatalf("want %q after the others of %q, got:\n%s", want, wanted, strings.Join(actions, "\n"))
		}
		rest = rest[i+1:]
	}
}

func (s site) expectNoWebhooks(t *testing.T) {
	t.Helper()
	for _, kind := range []kubeclient.Resource{webhook.Mutating, webhook.Validating} {
		found, err := untyped(s.Cluster.Client, kind, "").Collect(t.Context(), kubeclient.ListOptions{LabelSelector: s.Module.Selector()})
		if err != nil || len(found) > 0 {
			t.Fatalf("want no %s, got %d (%v)", kind.Kind, len(found), err)
		}
	}
}

// installUnanswered runs an install as far as it gets while no process answers for the pods.
func (s site) installUnanswered(t *testing.T, flags ...string) {
	t.Helper()
	sandboxtest.Eventually(t, func() error { // a busy machine may run out of patience at an earlier step
		result := s.Run(t, append([]string{"install", "--timeout=1s"}, flags...)...).Expect(t, 3)
		if !strings.Contains(result.Stderr, "for the apiserver to get an answer from admission: ") {
			return fmt.Errorf("%s", result)
		}
		if strings.Contains(result.String(), s.secret(t, "webhookSecret")[:32]) {
			t.Errorf("the webhook secret was printed: %s", result)
		}
		return nil
	})
}

func TestInstallUpgradeAndUninstall(t *testing.T) {
	t.Parallel()

	s := newSite(t, "policies: [builtin:baseline, builtin:harden]")
	s.installUnanswered(t)
	s.expectNoWebhooks(t)

	admission, provisioner := s.startAdmission(t, 1)[0], s.startPod(t, s.name+"-provisioner")
	expectInOrder(t, s.run(t, "install"),
		"unchanged ValidatingAdmissionPolicyBinding/MODULE-provisioner", "unchanged ClusterRoleBinding/MODULE-provisioner",
		"unchanged Deployment/MODULE",
		"create MutatingWebhookConfiguration/MODULE", "create ValidatingWebhookConfiguration/MODULE")
	namespace := s.judgedNamespace(t)
	made := provision(t, provisioner.Endpoint, "", map[string]string{"a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"})
	podTemplate := func() string {
		return get[*appsv1.Deployment](t, s.Cluster, kubeclient.Deployments, s.system, s.name).
			Spec.Template.Annotations["postern.dev/content-hash"]
	}
	token, hash := s.secret(t, "apiToken"), podTemplate()

	t.Run("the same again changes nothing", func(t *testing.T) {
		for _, action := range s.run(t, "install") {
			if !strings.HasPrefix(action, string(apply.Unchanged)) {
				t.Error(action)
			}
		}
	})
	t.Run("an upgrade rolls the pods, prunes, and keeps secrets and data", func(t *testing.T) {
		s.configure(t, "policies: [builtin:baseline]\ninstall:\n  admission: {replicas: 1}")
		expectInOrder(t, s.run(t, "install"), "prune MutatingWebhookConfiguration/MODULE",
			"unchanged Secret/MODULE-secrets", "unchanged Secret/MODULE-ca", "change Deployment/MODULE", "prune PodDisruptionBudget/MODULE")
		if podTemplate() == hash {
			t.Error("the pods were not rolled")
		}
		awaitStatus(t, provisioner.Endpoint, made.ID, "ready")
	})
	t.Run("a rotation keeps the old secrets working", func(t *testing.T) {
		// No pod answers, so this stops short of the webhooks. The next must not revoke what they send.
		old := s.secret(t, "webhookSecret")
		admission.Kill()
		s.installUnanswered(t, "--rotate-secrets")
		s.startAdmission(t, 1)
		s.judgedNamespace(t)
		stop := s.admitContinually(t, namespace)
		s.Run(t, "install", "--rotate-secrets").Expect(t, 0, "The last rotation had not finished")
		stop()
		newest, previous, _ := strings.Cut(s.secret(t, "webhookSecret"), "\n")
		path := get[*admissionv1.ValidatingWebhookConfiguration](t, s.Cluster, webhook.Validating, "", s.name).
			Webhooks[0].ClientConfig.Service.Path
		if previous != old || *path != "/v1/validate/"+newest {
			t.Errorf("want the webhooks on a new secret, with the old one after it")
		}
		restarted := s.startPod(t, s.name+"-provisioner")
		for _, restarted.Token = range []string{restarted.Token, token} {
			restarted.Call(t, http.MethodGet, environments, nil).Expect(t, http.StatusOK, made.ID)
		}
	})

	provisioner.Kill()
	backup := s.named(`{apiVersion: v1, kind: Secret, metadata: {name: backup, namespace: %s, ` +
		`labels: {postern.dev/module: MODULE, postern.dev/installed: "true"}}}`)
	must.Succeed(t, creating(backup, namespace)(t.Context(), s.Cluster.Client))
	s.Run(t, "uninstall", "--purge").Expect(t, 1, "tear them down first", made.Namespace)
	expectInOrder(t, s.run(t, "uninstall"), "delete ValidatingWebhookConfiguration/MODULE", "delete Deployment/MODULE",
		"delete ClusterRoleBinding/MODULE-provisioner", "delete ValidatingAdmissionPolicy/MODULE-provisioner", "keep Namespace/MODULE-system")
	if left := s.run(t, "uninstall"); !slices.Equal(left, []string{"keep Namespace/MODULE-store", "keep Namespace/MODULE-system"}) {
		t.Errorf("left over: %q", left)
	}
	s.Run(t, "status", made.ID).Expect(t, 0, "ready")
	must.Succeed(t, getting(kubeclient.Secrets, namespace, "backup")(t.Context(), s.Cluster.Client))

	// Now only its record tells of the environment, as with one in another cluster.
	must.Succeed(t, deleting(kubeclient.Namespaces, "", made.Namespace)(t.Context(), s.Cluster.Client))
	s.Run(t, "uninstall", "--purge").Expect(t, 1, "tear them down first", made.Namespace)
}

func TestInstallSaysWhyItCannotGoOn(t *testing.T) {
	t.Parallel()
	t.Run("an image that does not pull", func(t *testing.T) {
		t.Parallel()
		s := newSite(t, "functions: [validate]\ninstall:\n  image: "+node.NoImage.Image())
		sandboxtest.Eventually(t, func() error {
			result := s.Run(t, "install", "--timeout=1s").Expect(t, 3, "for Deployment/"+s.name)
			if !strings.Contains(result.Stderr, `container "postern": `) {
				return fmt.Errorf("%s", result)
			}
			return nil
		})
		s.expectNoWebhooks(t)
	})
	for _, c := range []struct {
		name, configuration, existing string
		code                          int
		want                          string
	}{
		{"someone else's namespace", "", "{apiVersion: v1, kind: Namespace, metadata: {name: MODULE-system}}", 1,
			"Namespace/MODULE-system already exists"},
		{"no cert-manager", "install:\n  certificate: {source: cert-manager}", "", 1, "Issuer/MODULE-self-signed"},
		{"a credential that is nowhere", "forges: {hub: {kind: github, token: {env: HUB_TOKEN}}}", "", 2,
			"MODULE-credentials yourself, with the key HUB_TOKEN"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, c.configuration)
			if c.existing != "" {
				must.Succeed(t, create(t.Context(), s.Cluster.Client, s.named(c.existing)))
			}
			s.Run(t, "install").Expect(t, c.code, s.named(c.want))
			if err := getting(kubeclient.ServiceAccounts, s.system, s.name)(t.Context(), s.Cluster.Client); !apierrors.IsNotFound(err) {
				t.Errorf("something was written (%v)", err)
			}
		})
	}
}

func TestAnUpgradeWithoutTheInstallsSettingsIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t, "functions: [status]")
	s.Run(t, "install", "--lambda").Expect(t, 0)
	s.Run(t, "install").Expect(t, 1, "runs on Lambda, so add --lambda")
	s.Run(t, "uninstall").Expect(t, 0)

	s.Run(t, "install", "--image", "example.com/postern:1").Expect(t, 0)
	s.Run(t, "install", "--lambda").Expect(t, 1, "runs in pods")
	s.Run(t, "install", "--rotate-secrets").Expect(t, 1, "runs example.com/postern:1, and now no image is set")
}

func TestInstallCopiesCredentialsAndLeavesTheUsersNamespace(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	runs := s.Cluster.Namespace(t)
	s.configure(t, "functions: [provision, runs]\nforges: {hub: {kind: github, token: {env: HUB_TOKEN}}}\n"+
		"runners: {default: {image: a, namespace: "+runs+"}}")
	result := s.With("HUB_TOKEN", "hunter2").Run(t, "install").Expect(t, 0, "HUB_TOKEN was copied")
	if strings.Contains(result.String(), "hunter2") {
		t.Errorf("the token was printed: %s", result)
	}
	expectInOrder(t, s.run(t, "install"), "unchanged Secret/MODULE-credentials")
	if got := readFile(t, s.startPod(t, s.name+"-provisioner").volume, "credentials", "HUB_TOKEN"); got != "hunter2" {
		t.Errorf("the pod has %q", got)
	}
	expectInOrder(t, s.run(t, "uninstall", "--purge"), "delete Role/MODULE-provisioner", "delete Namespace/MODULE-system")
	if kept := get[*corev1.Namespace](t, s.Cluster, kubeclient.Namespaces, "", runs); kept.DeletionTimestamp != nil || s.Module.Owns(kept) {
		t.Errorf("the runners' namespace was touched: %v", kept.ObjectMeta)
	}
}

func TestAnUpgradeGetsPastItsOwnBrokenWebhook(t *testing.T) {
	t.Parallel()
	s := newSite(t, "functions: [validate]\npolicies: [roles.rego]")
	s.WriteFile(t, "roles.rego",
		"# METADATA\n# custom: {match: {groups: [rbac.authorization.k8s.io], kinds: [Role]}}\npackage roles\ndeny contains \"no\" if false")
	s.applyManifests(t)
	runs := s.Cluster.Namespace(t, s.Module.Labels())
	role := "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: a, namespace: " + runs + "}}"
	sandboxtest.Eventually(t, func() error {
		return refusal(create(t.Context(), s.Cluster.Client.DryRun(), role), "failed calling webhook")
	})

	// The runners' Role comes before the Deployments, and the webhook that is down refuses it.
	s.configure(t, "functions: [validate, runs]\npolicies: [roles.rego]\nrunners: {default: {image: a, namespace: "+runs+"}}")
	upgrade := s.Start(t, "install")
	sandboxtest.Eventually(t, func() error {
		return getting(kubeclient.Deployments, s.system, s.name+"-provisioner")(t.Context(), s.Cluster.Client)
	})
	s.startAdmission(t, 1)
	must.Succeed(t, upgrade.Wait())
	for _, plural := range []string{"roles", "rolebindings"} {
		resource := kubeclient.Resource{Group: "rbac.authorization.k8s.io", Version: "v1", Plural: plural, Namespaced: true}
		must.Succeed(t, getting(resource, runs, s.name+"-provisioner")(t.Context(), s.Cluster.Client))
	}
}
