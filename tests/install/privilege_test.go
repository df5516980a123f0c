package install_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

// What refuses a call.
const (
	byRBAC       = "cannot"
	byPolicy     = "ValidatingAdmissionPolicy"
	byEscalation = "is attempting to grant RBAC permissions not currently held"
	allowed      = ""
)

type call func(context.Context, *kubeclient.Client) error

func untyped(client *kubeclient.Client, resource kubeclient.Resource, namespace string) kubeclient.Collection[*unstructured.Unstructured] {
	return kubeclient.For[*unstructured.Unstructured](client, resource).In(namespace)
}

func creating(format string, arguments ...any) call {
	return func(ctx context.Context, c *kubeclient.Client) error {
		return create(ctx, c, fmt.Sprintf(format, arguments...))
	}
}

func listing(resource kubeclient.Resource, namespace string) call {
	return func(ctx context.Context, c *kubeclient.Client) error {
		_, err := untyped(c, resource, namespace).List(ctx, kubeclient.ListOptions{})
		return err
	}
}

func getting(resource kubeclient.Resource, namespace, name string) call {
	return func(ctx context.Context, c *kubeclient.Client) error {
		_, err := untyped(c, resource, namespace).Get(ctx, name)
		return err
	}
}

func patching(resource kubeclient.Resource, namespace, name, patch string) call {
	return func(ctx context.Context, c *kubeclient.Client) error {
		_, err := untyped(c, resource, namespace).Patch(ctx, name, types.MergePatchType, []byte(patch))
		return err
	}
}

func deleting(resource kubeclient.Resource, namespace, name string) call {
	return func(ctx context.Context, c *kubeclient.Client) error {
		return untyped(c, resource, namespace).Delete(ctx, name, kubeclient.DeleteOptions{})
	}
}

// Every write here is a dry run, so a hole in the rights harms nothing.
func TestWhatEachAccountCannotDo(t *testing.T) {
	t.Parallel()
	s := newFullSite(t)
	mark := func(module string) map[string]string {
		return map[string]string{"postern.dev/module": module, "postern.dev/environment": "x"}
	}
	own, others, plain := s.Cluster.Namespace(t, mark(s.name)), s.Cluster.Namespace(t, mark("other")), s.Cluster.Namespace(t)
	var (
		marks     = s.named(`{"postern.dev/module": "MODULE", "postern.dev/environment": "x"}`)
		namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: %s}}"
		pod       = "{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: %s}, spec: {containers: [{name: a, image: a}]}}"
		secret    = "{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: %s, annotations: {kubernetes.io/service-account.name: " +
			s.name + "}}, type: %s}"
		binding = s.named("{apiVersion: rbac.authorization.k8s.io/v1, kind: %s, metadata: {name: a, namespace: '%s'}, " +
			"roleRef: {kind: ClusterRole, name: %s}," +
			" subjects: [{kind: ServiceAccount, name: MODULE-provisioner, namespace: MODULE-system}]}")
		definition = strings.Split(s.named(platform), "---")[0]
		role       = s.name + "-environment"
		policy     = kubeclient.Resource{Group: admissionv1.GroupName, Version: "v1", Plural: "validatingadmissionpolicybindings"}
	)
	token := func(ctx context.Context, c *kubeclient.Client) error {
		_, err := kubeclient.For[*authenticationv1.TokenRequest](c, kubeclient.ServiceAccounts).In("kube-system").Sub("token").
			Create(ctx, &authenticationv1.TokenRequest{
				TypeMeta: metav1.TypeMeta{APIVersion: "authentication.k8s.io/v1", Kind: "TokenRequest"}, ObjectMeta: metav1.ObjectMeta{Name: "default"},
			})
		return err
	}
	admission := s.Cluster.As(t, s.Cluster.Token(t, s.system, s.name)).Client.DryRun()
	provisioner := s.Cluster.As(t, s.Cluster.Token(t, s.system, s.name+"-provisioner")).Client.DryRun()
	sandboxtest.Eventually(t, func() error { return refusal(creating(namespace, "a", "{}")(t.Context(), provisioner), byPolicy) })

	for _, c := range []struct {
		name                   string
		call                   call
		admission, provisioner string
	}{
		{"read the Secrets of kube-system", listing(kubeclient.Secrets, "kube-system"), byRBAC, byRBAC},
		{"read every Secret", listing(kubeclient.Secrets, ""), byRBAC, byRBAC},
		{"run a pod in kube-system", creating(pod, "kube-system"), byRBAC, byRBAC},
		{"get a token of kube-system", token, byRBAC, byRBAC},
		{"bind the environments' role in kube-system", creating(binding, "RoleBinding", "kube-system", role), byRBAC, byPolicy},
		{"label kube-system as an environment", patching(kubeclient.Namespaces, "", "kube-system", `{"metadata": {"labels": `+marks+`}}`),
			byRBAC, byPolicy},

		{"bind that role in someone's namespace", creating(binding, "RoleBinding", plain, role), byRBAC, byPolicy},
		{"bind it in another install's environment", creating(binding, "RoleBinding", others, role), byRBAC, byPolicy},
		{"bind it in the system namespace", creating(binding, "RoleBinding", s.system, role), byRBAC, byPolicy},
		{"bind it among the runners", creating(binding, "RoleBinding", s.name+"-runs", role), byRBAC, byPolicy},
		{"bind it for the whole cluster", creating(binding, "ClusterRoleBinding", "", role), byRBAC, byRBAC},
		{"bind it in an environment", creating(binding, "RoleBinding", own, role), byRBAC, allowed},
		{"bind another role there", creating(binding, "RoleBinding", own, "cluster-admin"), byRBAC, byEscalation},

		{"make an environment's namespace", creating(namespace, s.name+"-a", marks), byRBAC, allowed},
		{"make one that the webhooks ignore", creating(namespace, s.name+"-ignored-a", marks), byRBAC, byPolicy},
		{"make one with a reserved name", creating(namespace, "kube-"+s.name, marks), byRBAC, byPolicy},
		{"label someone's namespace as an environment", patching(kubeclient.Namespaces, "", plain, `{"metadata": {"labels": `+marks+`}}`),
			byRBAC, byPolicy},
		{"delete someone's namespace", deleting(kubeclient.Namespaces, "", plain), byRBAC, byPolicy},
		{"delete the system namespace", deleting(kubeclient.Namespaces, "", s.system), byRBAC, byPolicy},
		{"delete an environment's namespace", deleting(kubeclient.Namespaces, "", own), byRBAC, allowed},

		{"write a record", creating(secret, s.system, "postern.dev/record"), byRBAC, allowed},
		{"ask for admission's token in a Secret", creating(secret, s.system, "kubernetes.io/service-account-token"), byRBAC, byPolicy},
		{"delete the install's secrets", deleting(kubeclient.Secrets, s.system, s.name+"-secrets"), byRBAC, byPolicy},
		{"read the API token", getting(kubeclient.Secrets, s.system, s.name+"-secrets"), byRBAC, allowed},
		{"read the authority's key", getting(kubeclient.Secrets, s.Module.StoreNamespace(), s.name+"-ca"), allowed, byRBAC},
		{"read the webhook secret", getting(kubeclient.Secrets, s.Module.StoreNamespace(), s.name+"-webhook"), allowed, byRBAC},
		{"list the Secrets beside them", listing(kubeclient.Secrets, s.Module.StoreNamespace()), byRBAC, byRBAC},
		{"run a pod in the system namespace", creating(pod, s.system), byRBAC, byRBAC},
		{"read the webhook secret in a webhook's path", getting(webhook.Validating, "", s.name), allowed, byRBAC},
		{"make any ConfigMap", creating("{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: %s}}", s.system), byRBAC, byRBAC},
		{"change the configuration", patching(kubeclient.ConfigMaps, s.system, s.name+"-config", "{}"), byRBAC, byRBAC},

		{"make the shared definition", creating("%s", definition), byRBAC, allowed},
		{"make another definition", creating("%s", strings.ReplaceAll(definition, "octopi", "squids")), byRBAC, byPolicy},
		{"change the install's webhook", patching(webhook.Validating, "", s.name, "{}"), allowed, byRBAC},
		{"change another webhook", patching(webhook.Validating, "", "other", "{}"), byRBAC, byRBAC},
		{"delete the install's webhook", deleting(webhook.Validating, "", s.name), byRBAC, byRBAC},
		{"lift the confinement", deleting(policy, "", s.name+"-provisioner"), byRBAC, byRBAC},
	} {
		for _, account := range []struct {
			name, want string
			client     *kubeclient.Client
		}{{"admission", c.admission, admission}, {"the provisioner", c.provisioner, provisioner}} {
			err := c.call(t.Context(), account.client)
			if account.want != allowed {
				err = refusal(err, account.want)
			}
			if err != nil {
				t.Errorf("%s, as %s: %v", c.name, account.name, err)
			}
		}
	}
}
