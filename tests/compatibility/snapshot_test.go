package compatibility_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

type object = *unstructured.Unstructured

// backedUpKinds are in an order in which they can be restored.
var backedUpKinds = []string{
	"Namespace.v1.", "CustomResourceDefinition.v1.apiextensions.k8s.io", "Secret.v1.", "ConfigMap.v1.", "ResourceQuota.v1.",
	"LimitRange.v1.", "NetworkPolicy.v1.networking.k8s.io", "Database.v1.example.com", "Deployment.v1.apps",
	"Ingress.v1.networking.k8s.io", "Pod.v1.",
}

// A snapshot is all that Postern has put in a cluster, by "Kind namespace/name".
type snapshot map[string]object

func (w world) collection(t *testing.T, kind schema.GroupVersionKind) kubeclient.Collection[object] {
	t.Helper()
	var resource kubeclient.Resource
	sandboxtest.Eventually(t, func() (err error) { // a kind is served a moment after its definition is made
		resource, err = w.cluster.Client.Resolve(t.Context(), kind)
		return err
	})
	return kubeclient.For[object](w.cluster.Client, resource)
}

func (w world) snapshot(t *testing.T) snapshot {
	t.Helper()
	objects := snapshot{}
	for _, name := range backedUpKinds {
		kind, _ := schema.ParseKindArg(name)
		listed, err := w.collection(t, *kind).Collect(t.Context(), kubeclient.ListOptions{LabelSelector: "postern.dev/module"})
		must.Succeed(t, err)
		for _, live := range listed {
			live.SetGroupVersionKind(*kind)
			// Controllers make the owned objects again, and a namespace that is terminating cannot be restored.
			if len(live.GetOwnerReferences()) == 0 && !strings.Contains(live.GetNamespace()+live.GetName(), "pr-leaving") {
				objects[fmt.Sprintf("%s %s/%s", kind.Kind, live.GetNamespace(), live.GetName())] = live
			}
		}
	}
	return objects
}

// save leaves out what only the apiserver may set.
func (s snapshot) save(t *testing.T) {
	t.Helper()
	for _, live := range s {
		delete(live.Object, "status")
		for _, field := range []string{"uid", "resourceVersion", "creationTimestamp", "generation"} {
			unstructured.RemoveNestedField(live.Object, "metadata", field)
		}
		var applied []metav1.ManagedFieldsEntry
		for _, entry := range live.GetManagedFields() {
			if entry.Operation == metav1.ManagedFieldsOperationApply {
				applied = append(applied, entry)
			}
		}
		live.SetManagedFields(applied)
	}
	writeReleased(t, "cluster.yaml", string(must.Get(yaml.Marshal(s))(t)))
}

func releasedSnapshot(t *testing.T) (s snapshot) {
	t.Helper()
	must.Succeed(t, yaml.Unmarshal([]byte(readReleased(t, "cluster.yaml")), &s))
	return s
}

// migrated gives a released snapshot as an upgrade should leave it: the authority and the webhook secret are in the store's namespace.
func (s snapshot) migrated() snapshot {
	const authority, secrets = "Secret installed-system/installed-ca", "Secret installed-system/installed-secrets"
	tokens, webhook := s[secrets].DeepCopy(), s[secrets].DeepCopy()
	data := tokens.Object["data"].(map[string]any)
	webhook.Object["data"] = map[string]any{"webhookSecret": data["webhookSecret"]}
	delete(data, "webhookSecret")

	moved := maps.Clone(s)
	delete(moved, authority)
	moved[secrets] = tokens
	moved["Secret installed-store/installed-ca"] = s[authority]
	moved["Secret installed-store/installed-webhook"] = webhook
	return moved
}

// restore creates each object and then gives its fields back to their manager, as a backup tool does.
func (w world) restore(t *testing.T, s snapshot) {
	t.Helper()
	for _, name := range backedUpKinds {
		for _, saved := range s {
			if !strings.HasPrefix(name, saved.GetKind()+".") {
				continue
			}
			collection := w.collection(t, saved.GroupVersionKind()).In(saved.GetNamespace())
			must.Get(collection.Create(t.Context(), saved))(t)
			if managed := saved.GetManagedFields(); len(managed) > 0 {
				patch := jsonText(map[string]any{"metadata": map[string]any{"managedFields": managed}})
				must.Get(collection.Patch(t.Context(), saved.GetName(), types.MergePatchType, []byte(patch)))(t)
			}
		}
	}
}

// values gives the data of a Secret, or the binary data of a ConfigMap.
func values(live object) map[string][]byte {
	field := "binaryData"
	if live.GetKind() == "Secret" {
		field = "data"
	}
	var decoded map[string][]byte
	_ = json.Unmarshal([]byte(jsonText(live.Object[field])), &decoded) // the apiserver has checked the base64
	return decoded
}

// randomName is the part of a chunk's name that is new for every write.
var randomName = regexp.MustCompile(`\.[a-z2-7]{26}\.`)

// format lists the names, the labels and the names of the annotations and JSON members that a snapshot holds.
func (s snapshot) format() *listing {
	var facts listing
	for name, live := range s {
		name = randomName.ReplaceAllString(name, ".*.")
		for key, value := range live.GetLabels() {
			if key == "postern.dev/expires" || key == "app.kubernetes.io/version" {
				value = "*"
			}
			facts.add(name, "label", key, value)
		}
		for key, value := range live.GetAnnotations() {
			if key == "postern.dev/key" || key == "postern.dev/format" {
				facts.add(name, "annotation", key, value)
			} else if strings.HasPrefix(key, "postern.dev/") {
				facts.add(name, "annotation", key)
			}
		}
		for key, value := range values(live) {
			facts.add(name, key)
			for path := range leaves(value) {
				facts.add(name, key, path)
			}
		}
	}
	return &facts
}

// leaves gives each scalar of a JSON text by its path. Anything that is not JSON has none.
func leaves(text []byte) map[string]string {
	var root any
	if json.Unmarshal(text, &root) != nil {
		return nil
	}
	found := map[string]string{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for name, member := range value {
				walk(path+"."+name, member)
			}
		case []any:
			for i, item := range value {
				walk(fmt.Sprintf("%s[%d]", path, i), item)
			}
		default:
			found[path] = jsonText(value)
		}
	}
	walk("$", root)
	return found
}
