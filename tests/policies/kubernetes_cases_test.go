package policies_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

// An admissionCase is one document of testdata/kubernetes.
type admissionCase struct {
	Name string `json:"name"`
	// Policies are specs, each with the specs of its bindings under "bindings".
	Policies []map[string]any   `json:"policies"`
	Requests []admissionRequest `json:"requests"`
}

// An admissionRequest is a dry run on an object, which is a ConfigMap with Data unless it is given whole.
type admissionRequest struct {
	Verb   string            `json:"verb"`
	Object map[string]any    `json:"object"`
	Labels map[string]string `json:"labels"`
	Data   map[string]any    `json:"data"`
	// Stored is the data that the object has before an update or a delete.
	Stored map[string]any `json:"stored"`
	Want   string         `json:"want"`
}

func readAdmissionCases(t *testing.T, file string) []admissionCase {
	t.Helper()
	text := strings.ReplaceAll(string(must.Get(os.ReadFile(file))(t)), "LONG", strings.Repeat("x", 10_000))
	var cases []admissionCase
	for _, doc := range must.Get(document.Parse(file, []byte(text)))(t) {
		var c admissionCase
		must.Succeed(t, yaml.UnmarshalStrict(must.Get(json.Marshal(doc.Value))(t), &c))
		cases = append(cases, c)
	}
	return cases
}

// manifests gives the case's policies and bindings, for the namespaces that have some labels.
func (c admissionCase) manifests(t *testing.T, apiVersion, kind, prefix string, namespaceLabels map[string]string) string {
	t.Helper()
	var text strings.Builder
	write := func(kind, name string, spec map[string]any) {
		manifest := map[string]any{"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"name": name}, "spec": spec}
		fmt.Fprintf(&text, "---\n%s", must.Get(yaml.Marshal(manifest))(t))
	}
	for i, given := range c.Policies {
		name := fmt.Sprintf("%s-%s-%d", prefix, c.Name, i)
		spec, plain := object.Copy(given), map[string]any{"validationActions": []any{"Deny"}}
		if kind == "MutatingAdmissionPolicy" {
			spec["reinvocationPolicy"] = cmp.Or(object.String(spec, "reinvocationPolicy"), "Never")
			plain = map[string]any{}
		}
		bindings := []any{plain}
		if own := object.List(spec, "bindings"); own != nil {
			bindings = own
		}
		delete(spec, "bindings")

		constraints := object.EnsureMap(spec, "matchConstraints")
		constraints["objectSelector"] = map[string]any{"matchLabels": map[string]any{"case": c.Name}}
		constraints["namespaceSelector"] = map[string]any{"matchLabels": namespaceLabels}
		if constraints["resourceRules"] == nil {
			constraints["resourceRules"] = []any{map[string][]string{
				"apiGroups": {""}, "apiVersions": {"v1"}, "operations": {"CREATE"}, "resources": {"configmaps", "pods"},
			}}
		}
		write(kind, name, spec)
		for j, binding := range bindings {
			binding.(map[string]any)["policyName"] = name
			write(kind+"Binding", fmt.Sprintf("%s-%d", name, j), binding.(map[string]any))
		}
	}
	return text.String()
}

// What the apiserver, and what Postern, put before a policy's own message.
var (
	beforeDenial  = regexp.MustCompile(`^.*(denied request|denied the request): (\[[a-z0-9-]+\] (error: )?)?`)
	beforeWarning = regexp.MustCompile(`^(Validation failed for .* with binding '[a-z0-9-]+': |\[[a-z0-9-]+\] (error: )?)`)
)

// answer makes a case's request in a namespace, and describes the answer without what depends on who gave it.
func (c admissionCase) answer(t *testing.T, cluster *sandboxtest.Cluster, namespace string, index int) string {
	t.Helper()
	var warnings []string
	config := cluster.Config
	config.OnWarning = func(text string) { warnings = append(warnings, "warning: "+beforeWarning.ReplaceAllString(text, "")) }
	client := must.Get(kubeclient.New(config))(t)
	defer client.Close()

	admitted, err := c.send(t, client, namespace, index)
	if refusal, refused := errors.AsType[*apierrors.StatusError](err); refused {
		// The apiserver gives only the first denial.
		status := refusal.Status()
		first, _, _ := strings.Cut(status.Message, "\n")
		if strings.HasPrefix(first, "policy '") {
			status.Reason = metav1.StatusReasonForbidden // for a mutation that fails, the apiserver pairs 403 with Invalid
		}
		return fmt.Sprintf("%d %s: %s", status.Code, status.Reason, beforeDenial.ReplaceAllString(first, ""))
	}
	must.Succeed(t, err)
	for _, field := range append(object.ServerSetMetadata(), "namespace") {
		delete(object.Map(admitted.Object, "metadata"), field)
	}
	slices.Sort(warnings)
	return fmt.Sprintf("allowed %s\n%s", must.Get(json.Marshal(admitted.Object))(t), strings.Join(warnings, "\n"))
}

func (c admissionCase) send(t *testing.T, client *kubeclient.Client, namespace string, index int) (*unstructured.Unstructured, error) {
	t.Helper()
	request := c.Requests[index]
	u := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "data": request.Data}}
	if request.Object != nil {
		u.Object = object.Copy(request.Object)
	}
	labels := map[string]string{"case": c.Name}
	maps.Copy(labels, u.GetLabels())
	maps.Copy(labels, request.Labels)
	u.SetLabels(labels)
	u.SetName(fmt.Sprintf("%s-%d", c.Name, index))

	resource := must.Get(client.Resolve(t.Context(), u.GroupVersionKind()))(t)
	if request.Stored != nil {
		stored := &unstructured.Unstructured{Object: maps.Clone(u.Object)}
		stored.Object["data"] = request.Stored
		collection := kubeclient.For[*unstructured.Unstructured](client, resource).In(namespace)
		must.Get(collection.Apply(t.Context(), stored, kubeclient.ApplyOptions{FieldManager: "test"}))(t)
	}
	dryRun := kubeclient.For[*unstructured.Unstructured](client.DryRun(), resource).In(namespace)
	switch request.Verb {
	case "update":
		return dryRun.Update(t.Context(), u)
	case "delete":
		return u, dryRun.Delete(t.Context(), u.GetName(), kubeclient.DeleteOptions{})
	}
	return dryRun.Create(t.Context(), u)
}
