package inventory

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
)

// A rawObject is an object as the apiserver sent it. Only what a watch needs of its metadata is decoded.
type rawObject struct {
	metav1.ObjectMeta
	json []byte
}

// UnmarshalJSON copies the data.
func (o *rawObject) UnmarshalJSON(data []byte) error {
	metadata := gjson.GetBytes(data, "metadata")
	if !metadata.IsObject() {
		return errors.New("it has no metadata")
	}
	text := func(name string) string { return strings.Clone(metadata.Get(name).Str) } // or it would hold all of the metadata
	o.Namespace, o.Name, o.UID, o.ResourceVersion = text("namespace"), text("name"), types.UID(text("uid")), text("resourceVersion")
	o.json = bytes.Clone(data)
	return nil
}

// item hands the JSON over, with the apiVersion and kind that the items of a list lack.
func (o *rawObject) item(kind schema.GroupVersionKind) *policies.Item {
	data := o.json
	o.json = nil
	if data != nil && !gjson.GetBytes(data, "kind").Exists() {
		data = slices.Concat(fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,`, kind.GroupVersion().String(), kind.Kind), data[1:])
	}
	return &policies.Item{Kind: kind, Namespace: o.Namespace, Name: o.Name, JSON: data}
}

// list reads each of a need's kinds that the cluster serves.
func list(ctx context.Context, client *kubeclient.Client, need policies.Need) ([]*policies.Item, error) {
	resources, err := served(ctx, client, need)
	if err != nil {
		return nil, err
	}
	var items []*policies.Item
	for _, resource := range resources {
		objects, err := kubeclient.For[*rawObject](client, resource).Collect(ctx, kubeclient.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			items = append(items, object.item(resource.GroupVersionKind()))
		}
	}
	return items, nil
}

// served finds those of a need's alternatives that the cluster has.
func served(ctx context.Context, client *kubeclient.Client, need policies.Need) ([]kubeclient.Resource, error) {
	var resources []kubeclient.Resource
	for _, kind := range need {
		resource, err := resolve(ctx, client, kind)
		if err == nil {
			resources = append(resources, resource)
		} else if !kubeclient.IsUnknownKind(err) {
			return nil, err
		}
	}
	if len(resources) == 0 {
		return nil, fmt.Errorf("the cluster does not serve %s", need)
	}
	return resources, nil
}

// resolve also takes a kind in lower case, which is all that is known of a custom resource that a policy names by its plural.
func resolve(ctx context.Context, client *kubeclient.Client, kind schema.GroupVersionKind) (kubeclient.Resource, error) {
	resource, err := client.Resolve(ctx, kind)
	if !kubeclient.IsUnknownKind(err) || kind.Kind != strings.ToLower(kind.Kind) {
		return resource, err
	}
	discovery, discoveryErr := client.Discover(ctx)
	if discoveryErr != nil {
		return resource, discoveryErr
	}
	for _, served := range discovery.Resources {
		if served.GroupVersionKind().GroupVersion() == kind.GroupVersion() && kinds.Plural(served.Kind) == kinds.Plural(kind.Kind) {
			return served.Resource, nil
		}
	}
	return resource, err
}
