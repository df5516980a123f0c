package apply

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	kubeobject "postern.dev/postern/internal/kube/object"
	"postern.dev/postern/kubeclient"
)

const (
	// runAnnotation tells one run of a Job or a Pod from the next.
	runAnnotation = "postern.dev/run-of"
	// restartAnnotation is in a pod template, where a change starts a rollout.
	restartAnnotation = "postern.dev/restarted-for"
)

// ForRun marks an object as one run. A live Job or Pod of another run is replaced. The hash stays the same.
func (o Object) ForRun(run string) Object { return o.annotated(nil, runAnnotation, run) }

// RunOf gives what [Object.ForRun] marked a live object with.
func RunOf(live *unstructured.Unstructured) string { return annotation(live, runAnnotation) }

// RestartedFor makes a workload's pods restart whenever the cause differs from the last. The hash stays the same.
func (o Object) RestartedFor(cause string) Object {
	if o.GroupKind() == podKind {
		return o.ForRun(cause)
	}
	return o.annotated(kubeobject.PodTemplatePath(o.GroupKind()), restartAnnotation, cause)
}

func (o Object) annotated(path []string, key, value string) Object {
	o.body = &unstructured.Unstructured{Object: kubeobject.Copy(o.body.Object)}
	if parent := kubeobject.Map(o.body.Object, path...); parent != nil {
		ownMap(ownMap(parent, "metadata"), "annotations")[key] = value
	}
	return o
}

// ChangesData reports whether writing a ConfigMap or a Secret would change what pods read of the whole live one.
func (o Owner) ChangesData(object Object, live *unstructured.Unstructured) bool {
	for _, field := range []string{"data", "binaryData"} {
		wanted, found := kubeobject.Map(object.body.Object, field), kubeobject.Map(live.Object, field)
		for key := range wanted {
			// The apiserver drops the line breaks of base64.
			text := kubeobject.String(wanted, key)
			if object.GroupKind() == secretKind || field == "binaryData" {
				text = strings.Join(strings.Fields(text), "")
			}
			if _, exists := found[key]; !exists || kubeobject.String(found, key) != text {
				return true
			}
		}
		for key := range found {
			if _, stays := wanted[key]; !stays && kubeobject.Map(o.fields(live), "f:"+field, "f:"+key) != nil {
				return true
			}
		}
	}
	return false
}

// IsScaledToZero reports whether a live object is a workload that asks for no pods.
func IsScaledToZero(live *unstructured.Unstructured) bool {
	if live == nil {
		return false
	}
	_, isWorkload := kubeobject.PodOwner(RefOf(live).GroupKind())
	return isWorkload && kubeobject.Value(live.Object, "spec", "replicas") == int64(0)
}

// scaleUp gives a workload the one replica that it would have if it were new. An apply would have to go on stating that
// number, against any autoscaler.
func scaleUp(ctx context.Context, client *kubeclient.Client, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	objects, err := collection(ctx, client, RefOf(live))
	if err != nil {
		return nil, err
	}
	patch := fmt.Appendf(nil, `{"metadata": {"uid": %q}, "spec": {"replicas": 1}}`, live.GetUID())
	return objects.Patch(ctx, live.GetName(), types.MergePatchType, patch)
}

// ignoresChange reports whether the cluster would accept an update that then has no effect.
func (a *Applier) ignoresChange(ctx context.Context, object Object, live *unstructured.Unstructured) bool {
	switch object.GroupKind().String() {
	case "Service": // keeps its address, or its lack of one, unless the update states another
		spec := kubeobject.Map(object.body.Object, "spec")
		hasAddress := kubeobject.String(spec, "clusterIP") != "" || len(kubeobject.List(spec, "clusterIPs")) > 0
		return kubeobject.String(live.Object, "spec", "clusterIP") == "None" && !hasAddress && spec["type"] != "ExternalName"
	case "ReplicaSet.apps", "ReplicationController": // keep their pods
		tried, err := a.write(ctx, a.client.DryRun(), object, live) // the real write meets any error again
		old := kubeobject.Map(live.Object, "spec", "template")
		return err == nil && old != nil && !reflect.DeepEqual(old, kubeobject.Map(tried.Object, "spec", "template"))
	}
	return false
}
