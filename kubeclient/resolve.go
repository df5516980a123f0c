package kubeclient

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A kind's plural and scope change only when its CRD is deleted and made anew.
const kindMaxAge = 5 * time.Minute

type knownKinds struct {
	Resources []Resource `json:"resources"`
	Expiry    time.Time  `json:"expiry"`
}

func (k knownKinds) find(kind string) (Resource, bool) {
	i := slices.IndexFunc(k.Resources, func(r Resource) bool { return r.Kind == kind })
	if i < 0 || time.Now().After(k.Expiry) {
		return Resource{}, false
	}
	return k.Resources[i], true
}

// Resolve finds the resource of a kind. It asks only that kind's API group, so
// another group's outage does not matter. What it finds is remembered for five
// minutes; a miss always asks the cluster, so a new CRD is seen at once.
// [IsUnknownKind] tells a kind that is not served from a failure to ask.
func (c *Client) Resolve(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	version := kind.GroupVersion()
	cached, _ := c.kinds.Load(version)
	known, _ := cached.(knownKinds)
	if resource, found := known.find(kind.Kind); found {
		return resource, nil
	}
	shared, key := c.config.DiscoveryCache, "discovery/1/"+c.config.Server+"/"+version.String()
	if shared != nil {
		var kinds knownKinds
		if value, hit := shared.Get(ctx, key); hit && json.Unmarshal(value, &kinds) == nil {
			if resource, found := kinds.find(kind.Kind); found {
				c.kinds.Store(version, kinds)
				return resource, nil
			}
		}
	}

	if _, err := joinSegments(groupVersionSegments(version)); err != nil {
		return Resource{}, unknownKind(kind)
	}
	served, err := c.servedIn(ctx, version)
	if apierrors.IsNotFound(err) {
		return Resource{}, unknownKind(kind)
	}
	if err != nil {
		return Resource{}, fmt.Errorf("discover %s: %w", version, err)
	}
	kinds := knownKinds{Expiry: time.Now().Add(kindMaxAge)}
	for _, resource := range served {
		kinds.Resources = append(kinds.Resources, resource.Resource)
	}
	c.kinds.Store(version, kinds)
	if shared != nil {
		value, _ := json.Marshal(kinds) // strings, booleans and a time near now always encode
		shared.Set(ctx, key, value, kindMaxAge)
	}
	if resource, found := kinds.find(kind.Kind); found {
		return resource, nil
	}
	return Resource{}, unknownKind(kind)
}
