package preview_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"testing"

	"postern.dev/postern/internal/fault/must"
)

const (
	namespaces  = "v1/Namespace"
	configMaps  = "v1/ConfigMap"
	secrets     = "v1/Secret"
	services    = "v1/Service"
	claims      = "v1/PersistentVolumeClaim"
	deployments = "apps/v1/Deployment"
	jobs        = "batch/v1/Job"
	crds        = "apiextensions.k8s.io/v1/CustomResourceDefinition"
)

func configMap(name, value string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {value: %q}}`, name, value)
}

func secret(name, value string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {password: %q}}`, name, value)
}

// deployment takes the inside of its annotations' map.
func deployment(name, image, annotations string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, annotations: {%[3]s}}
spec:
  replicas: 1
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      containers: [{name: main, image: %[2]q}]`, name, image, annotations)
}

func job(name, image string) string {
	return fmt.Sprintf(`
apiVersion: batch/v1
kind: Job
metadata: {name: %s}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: %q}]`, name, image)
}

func claim(name, class, annotations string) string {
	return fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: %s, annotations: {%s}}
spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`, name, annotations, class)
}

func widgetCRD(group string) string {
	return fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - {name: v1, served: true, storage: true,
       schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`, group)
}

func widget(group, name string) string {
	return fmt.Sprintf(`{apiVersion: %s/v1, kind: Widget, metadata: {name: %s}, spec: {size: 8611686018427387904}}`, group, name)
}

// archiveOf packs one file as a forge would.
func archiveOf(t *testing.T, name, text string) io.Reader {
	t.Helper()
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipper)
	err := archive.WriteHeader(&tar.Header{Name: "repo/" + name, Mode: 0o644, Size: int64(len(text))})
	_, writeErr := io.WriteString(archive, text)
	return must.Get(&packed, errors.Join(err, writeErr, archive.Close(), zipper.Close()))(t)
}
