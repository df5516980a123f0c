package store

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/module"
	"postern.dev/postern/kubeclient"
)

// CreateIn stores a new object in one of the module's own namespaces, which the
// object names, and makes that namespace on first use.
func CreateIn[T metav1.Object](ctx context.Context, client *kubeclient.Client, name module.Name, collection kubeclient.Collection[T], object T) (T, error) {
	stored, err := collection.Create(ctx, object)
	if !apierrors.IsNotFound(err) {
		return stored, err
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: object.GetNamespace(), Labels: name.Labels()}}
	_, err = kubeclient.For[*corev1.Namespace](client, kubeclient.Namespaces).Create(ctx, namespace)
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return stored, fmt.Errorf("create namespace %s: %w", namespace.Name, err)
	}
	return collection.Create(ctx, object)
}
