package binding

import (
	"cmp"
	"path"
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/kubeclient"
)

// ResourceOf reads the kind from the Go type. The path of a k8s.io/api package
// names its group and version, which spares linking all of them into a scheme.
func ResourceOf(object metav1.Object) (kubeclient.Resource, bool) {
	if own, ok := object.(interface{ Resource() kubeclient.Resource }); ok {
		return own.Resource(), true
	}
	goType := reflect.Indirect(reflect.ValueOf(object)).Type()
	groupVersion, ok := strings.CutPrefix(goType.PkgPath(), "k8s.io/api/")
	if !ok {
		return kubeclient.Resource{}, false
	}
	folder, version := path.Dir(groupVersion), path.Base(groupVersion)
	for _, kind := range kinds.Named(goType.Name()) {
		firstLabel, _, _ := strings.Cut(kind.Group, ".")
		if cmp.Or(firstLabel, "core") == folder {
			kind.Version = version
			return kubeclient.Resource(kind), true
		}
	}
	return kubeclient.Resource{}, false
}

// KindOf gives an object's kind. It prefers the Go type, since TypeMeta is empty in an object built in code.
func KindOf(object metav1.Object) schema.GroupVersionKind {
	if resource, ok := ResourceOf(object); ok {
		return resource.GroupVersionKind()
	}
	if typed, ok := object.(interface{ GetObjectKind() schema.ObjectKind }); ok {
		return typed.GetObjectKind().GroupVersionKind()
	}
	return schema.GroupVersionKind{}
}
