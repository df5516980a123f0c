package offline

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

const sparseTemplate = `{metadata: {labels: {a: b}}, spec: {hostNetwork: true,
    volumes: [{name: a}, {name: b, configMap: {name: c}}, {name: c, hostPath: {path: /x}}],
    initContainers: [{name: a, image: "example.com:5000/a"},
      {name: b, image: "b:latest", env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]}],
    containers: [{name: c, image: "c:1", ports: [{containerPort: 80}], resources: {limits: {cpu: 0.5, memory: 1024Mi}},
      livenessProbe: {httpGet: {port: 80}}}]}}`

func TestDefaultsAreTheAPIServers(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.Shared(t)
	namespace := cluster.Namespace(t)
	template := sparseTemplate
	job := strings.Replace(template, "hostNetwork", "restartPolicy: Never, hostNetwork", 1)
	workload := "spec: {selector: {matchLabels: {a: b}}, template: " + template + "}"
	for kind, rest := range map[string]string{
		"v1 Pod":                                   template[strings.Index(template, "spec:") : len(template)-1],
		"apps/v1 Deployment":                       workload,
		"apps/v1 StatefulSet":                      workload,
		"apps/v1 DaemonSet":                        workload,
		"apps/v1 ReplicaSet":                       workload,
		"batch/v1 Job":                             "spec: {template: " + job + "}",
		"batch/v1 CronJob":                         "spec: {schedule: '@daily', jobTemplate: {spec: {template: " + job + "}}}",
		"v1 Service":                               "spec: {type: LoadBalancer, ports: [{port: 80}]}",
		"v1 Secret":                                "stringData: {a: é}",
		"v1 PersistentVolumeClaim":                 "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}",
		"networking.k8s.io/v1 NetworkPolicy":       "spec: {egress: [{ports: [{port: 53}]}]}",
		"rbac.authorization.k8s.io/v1 RoleBinding": "roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: User, name: u}]",
	} {
		apiVersion, kind, _ := strings.Cut(kind, " ")
		text := fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: x}, %s}", apiVersion, kind, rest)
		docs, err := document.Parse("test.yaml", []byte(text))
		must.Succeed(t, err)

		given := docs[0].Object()
		ours := Kinds{}.AsCreated(given.Object, namespace)
		theirs := create(t, cluster.Client.DryRun(), namespace, given)
		expectSubset(t, kind, ours, theirs)
		if kind == "Deployment" || kind == "Secret" {
			delete(theirs, "metadata")
			delete(theirs, "status")
			expectSubset(t, kind+", the other way", theirs, ours)
		}
	}
}

func expectSubset(t *testing.T, path string, part, whole any) {
	t.Helper()
	switch part := part.(type) {
	case fields:
		object, _ := whole.(fields)
		for name, member := range part {
			expectSubset(t, path+"."+name, member, object[name])
		}
	case []any:
		items, _ := whole.([]any)
		for i, item := range part {
			expectSubset(t, fmt.Sprintf("%s[%d]", path, i), item, append(items, make([]any, len(part))...)[i])
		}
	default:
		if part != whole {
			t.Errorf("%s:\n got %v\nwant %v", path, part, whole)
		}
	}
}

func create(t *testing.T, client *kubeclient.Client, namespace string, given *unstructured.Unstructured) fields {
	t.Helper()
	resource, err := client.Resolve(t.Context(), given.GroupVersionKind())
	must.Succeed(t, err)

	created, err := kubeclient.For[*unstructured.Unstructured](client, resource).In(namespace).Create(t.Context(), given)
	must.Succeed(t, err)
	return created.Object
}
