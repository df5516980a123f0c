package apply

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/kube/kinds"
	kubeobject "postern.dev/postern/internal/kube/object"
	"postern.dev/postern/kubeclient"
)

// This file has what kubectl accepts and server-side apply does not: nulls, and lists with a repeated or missing key.

// textMaps are the fields in which the apiserver reads a null as the empty string.
var textMaps = []string{"annotations", "binaryData", "data", "labels", "matchLabels", "nodeSelector", "selector"}

// withoutNulls copies an object as kubectl apply sends it. Server-side apply would take a null for a zero limit, or for a
// wish to clear what the cluster filled in. In a custom kind a null may mean something, so it stays.
func withoutNulls(body map[string]any) map[string]any {
	kind := kubeobject.GroupVersionKind(body).GroupKind()
	if kind == kinds.CRD || !kinds.IsBuiltinGroup(kind.Group) && kind.Group != "gateway.networking.k8s.io" {
		return body
	}
	copied := kubeobject.Copy(body)
	dropNulls(copied, "")
	return copied
}

func dropNulls(value any, field string) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			dropNulls(element, field)
		}
	case map[string]any:
		for key, member := range value {
			isText := slices.Contains(textMaps, field) && key != "matchLabels" && key != "matchExpressions"
			if member == nil && !isText {
				delete(value, key)
			}
			dropNulls(member, key)
		}
	}
}

// hasUnmergeableList recognises the refusal of, say, two variables of one name, or two names for one port.
func hasUnmergeableList(err error) bool {
	return err != nil && strings.Contains(err.Error(), "failed to create typed patch object") &&
		(strings.Contains(err.Error(), "duplicate entries") || strings.Contains(err.Error(), "associative list"))
}

// writeWhole creates an object, or patches it with lists that replace the live ones. It removes what the owner wrote
// before and the body lacks.
func (a *Applier) writeWhole(
	ctx context.Context, objects kubeclient.Collection[*unstructured.Unstructured], body, live *unstructured.Unstructured,
) (*unstructured.Unstructured, error) {
	objects = objects.ManagedBy(a.owner.updater())
	if live == nil {
		written, err := objects.Create(ctx, body)
		if apierrors.IsAlreadyExists(err) {
			err = ErrTerminating // or another process has just made it; either way the next attempt sees it
		}
		return written, err
	}

	patch := kubeobject.Copy(body.Object)
	clearMissing(patch, a.owner.appliedFields(live))
	clearMissing(patch, a.owner.updatedFields(live))
	kubeobject.Map(patch, "metadata")["uid"] = live.GetUID()
	encoded, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	return objects.Patch(ctx, body.GetName(), types.MergePatchType, encoded)
}

// clearMissing sets to null each of the managed fields that a merge patch lacks.
func clearMissing(patch, managed map[string]any) {
	for notation := range managed {
		key, isField := strings.CutPrefix(notation, "f:")
		if !isField {
			continue
		}
		// A map is cleared member by member, since others may have added to it.
		if _, set := patch[key]; !set && slices.Contains([]string{"annotations", "labels"}, key) {
			patch[key] = map[string]any{}
		}
		if _, set := patch[key]; !set {
			patch[key] = nil
		} else if child := kubeobject.Map(patch, key); child != nil {
			clearMissing(child, kubeobject.Map(managed, notation))
		}
	}
}
