package capabilities_test

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/operator"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

const (
	peprFinalizer = "pepr.dev/finalizer"
	peprNamespace = "pepr-system"
	peprStoreCRD  = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: peprstores.pepr.dev},
  spec: {group: pepr.dev, scope: Namespaced, names: {kind: PeprStore, plural: peprstores}, versions: [
    {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`
)

// titles are given to Pepr's sanitizeResourceName, to compare with.
var titles = []string{
	"web", "My.App_v2", "--a--b--", "9 lives", "a/-/b", "Ünï-çödé", "İzmir", "\u212aelvin", "🙂 ok", "___", "",
	strings.Repeat("a", 62) + ".b", "." + strings.Repeat("b", 70),
}

// A peprModule is testdata/pepr-module.js on the real Pepr, as its two Deployments run it.
type peprModule struct {
	admission, watcher *child.Process
	// name is that of its webhook configuration, and begins those of its stores.
	name string
}

func (i install) startPepr() peprModule {
	t := i.t
	program := must.Get(filepath.EvalSymlinks(sandboxtest.Program(t, programs.Pepr)))(t)
	i.preparePeprSystem()

	certificate := must.Get(loopback.WriteCertificate(t.TempDir(), "pepr"))(t)
	node := harness.New(t).With("KUBECONFIG", i.Kubeconfig).With("LOG_LEVEL", "warn").
		With("NODE_PATH", filepath.Join(program, "..", "..", "..")). // the program is pepr/dist/cli.js
		With("SSL_KEY_PATH", certificate.KeyFile).With("SSL_CERT_PATH", certificate.CertFile).With("PEPR_API_PATH", "test").
		With("MODULE", string(i.name)).With("NAMESPACE", i.namespace).With("TITLES", string(must.Get(json.Marshal(titles))(t)))
	node.Binary = "node"
	script := sandboxtest.Repository(t, "tests", "capabilities", "testdata", "pepr-module.js")

	port := sandboxtest.FreePort(t)
	pepr := peprModule{name: "pepr-" + string(i.name)}
	pepr.admission = node.With("PORT", strconv.Itoa(port)).Start(t, script)
	i.registerPepr(pepr.name, "https://"+loopback.Address(port)+"/mutate/test", certificate.PEM)
	pepr.watcher = node.With("PORT", strconv.Itoa(sandboxtest.FreePort(t))).With("PEPR_WATCH_MODE", "true").Start(t, script)
	return pepr
}

// preparePeprSystem makes what all Pepr modules share. It stays, since another run of the test may be using it.
func (i install) preparePeprSystem() {
	t := i.t
	c := capability.New("crd")
	c.Defines([]byte(peprStoreCRD))
	definitions := must.Get(operator.Load(operator.Settings{Name: "test"}, []*capability.Capability{c}))(t)
	must.Succeed(t, definitions.InstallCRDs(t.Context(), i.Client))
	_, err := tryCreate(t.Context(), i.Client, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: peprNamespace}})
	if !apierrors.IsAlreadyExists(err) {
		must.Succeed(t, err)
	}
}

// registerPepr returns once the apiserver has had an answer from it.
func (i install) registerPepr(name, url string, authority []byte) {
	t := i.t
	create(t, i.Client, &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: name + ".pepr.dev", ClientConfig: registrationv1.WebhookClientConfig{URL: &url, CABundle: authority},
			Rules:             []registrationv1.RuleWithOperations{harness.Rule("", "configmaps")},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: i.namespace}},
			SideEffects:       new(registrationv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"}, TimeoutSeconds: new(int32(30)),
		}},
	})
	sandboxtest.Cleanup(t, func(ctx context.Context) error {
		return kubeclient.For[*unstructured.Unstructured](i.Client, webhook.Mutating).Delete(ctx, name, kubeclient.DeleteOptions{})
	})
	i.awaitAdmittedWith(peprFinalizer)
}

// awaitAdmittedWith waits until a new object would get just these finalizers.
func (i install) awaitAdmittedWith(finalizers ...string) {
	i.t.Helper()
	trial := configMap(i.namespace, "trial")
	capability.SetLabel(trial, "test", "")
	sandboxtest.Eventually(i.t, func() error {
		admitted, err := tryCreate(i.t.Context(), i.Client.DryRun(), trial)
		if err == nil && !slices.Equal(admitted.Finalizers, finalizers) {
			err = fmt.Errorf("it got the finalizers %q", admitted.Finalizers)
		}
		return err
	})
}
