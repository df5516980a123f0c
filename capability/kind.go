package capability

import (
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/kubeclient"
)

// A Kind is your own struct for a custom resource. Resource is called on an
// empty value.
type Kind interface {
	metav1.Object
	Resource() kubeclient.Resource
}

func sourceOf[T metav1.Object](position string) binding.Source {
	source := binding.Source{Position: position, GoType: reflect.TypeFor[T]()}
	if source.GoType.Kind() == reflect.Pointer {
		source.Resource, _ = binding.ResourceOf(empty[T]())
	}
	return source
}

func empty[T metav1.Object]() T {
	return reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
}
