// Package state has what the stores below it share. Start with those: package
// record keeps Postern's own state, item keeps capabilities' state, and cache is Redis.
package state

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/naming"
	"postern.dev/postern/kubeclient"
)

// FormatAnnotation holds the version of a stored object's format.
const FormatAnnotation = "postern.dev/format"

// CreateIn stores a new object in one of the module's own namespaces, which the
// object names, and makes that namespace on first use.
func CreateIn[T metav1.Object](
	ctx context.Context, client *kubeclient.Client, module naming.Module, collection kubeclient.Collection[T], object T,
) (T, error) {
	stored, err := collection.Create(ctx, object)
	if !apierrors.IsNotFound(err) {
		return stored, err
	}

	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: object.GetNamespace(), Labels: module.Labels()}}
	_, err = kubeclient.For[*corev1.Namespace](client, kubeclient.Namespaces).Create(ctx, namespace)
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return stored, fmt.Errorf("create namespace %s: %w", namespace.Name, err)
	}
	return collection.Create(ctx, object)
}

// Hash makes any text fit for an object's name or a label's value.
func Hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// CheckFormat refuses an object that names no format, or one after newest. Put the object's name before its error.
func CheckFormat(object metav1.Object, newest int) error {
	format, err := strconv.Atoi(object.GetAnnotations()[FormatAnnotation])
	switch {
	case err != nil || format < 1:
		return errors.New("is damaged: it names no format")
	case format > newest:
		return fmt.Errorf("has format %d, and this Postern reads up to format %d: upgrade it", format, newest)
	}
	return nil
}
