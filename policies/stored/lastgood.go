package stored

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/kubeclient"
)

// lastGoodKey names the format, so that a later one can lie beside it.
const lastGoodKey = "objects.v1.json"

// LastGoodName names the ConfigMap, in the module's system namespace, with the last good version of each object that is broken.
// Through it a process that starts later serves what the others do.
func LastGoodName(module naming.Module) string { return string(module) + "-last-good-policies" }

func (s *Source) configMaps() kubeclient.Collection[*corev1.ConfigMap] {
	return kubeclient.For[*corev1.ConfigMap](s.Client, kubeclient.ConfigMaps).In(s.Module.SystemNamespace())
}

// readLastGood finds none for an account that may not look, such as that of someone who only runs a scan.
func (s *Source) readLastGood(ctx context.Context) (versions []*unstructured.Unstructured, _ error) {
	record, err := s.configMaps().Get(ctx, LastGoodName(s.Module))
	switch {
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("read the last good versions: %w", err)
	}
	if json.Unmarshal([]byte(record.Data[lastGoodKey]), &versions) != nil {
		return nil, nil //nolint:nilerr // a damaged record must not keep the policies from loading, and the next write mends it
	}
	return slices.DeleteFunc(versions, func(version *unstructured.Unstructured) bool { return version == nil }), nil
}

// SaveLastGood replaces the record. A module that is not installed has no namespace, and keeps none.
func (s *Source) SaveLastGood(ctx context.Context, objects []*Object) error {
	versions := make([]*unstructured.Unstructured, len(objects))
	for i, o := range objects {
		versions[i] = &unstructured.Unstructured{Object: object.Copy(o.Document.Object().Object)}
		versions[i].SetUID(o.GetUID())
	}
	text, err := json.Marshal(versions)
	if err != nil {
		return err
	}

	record := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: LastGoodName(s.Module), Labels: s.Module.Labels()},
		Data:       map[string]string{lastGoodKey: string(text)},
	}
	_, err = s.configMaps().Apply(ctx, record, kubeclient.ApplyOptions{FieldManager: "postern", Force: true})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("save the last good versions: %w", err)
	}
	return nil
}
