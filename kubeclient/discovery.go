package kubeclient

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
)

const acceptAggregated = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json"

// Discovery is everything that a cluster serves.
type Discovery struct {
	// Resources lists a group's versions from the most to the least preferred.
	Resources []Served
	// Unavailable names the group versions whose server is down. Their resources are left out.
	Unavailable []schema.GroupVersion
}

// Served is a resource in one version, and what can be done with it.
type Served struct {
	Resource
	Verbs []string
	// Preferred is true for one version of each resource.
	Preferred bool
}

// Discover asks the cluster what it serves. It is never cached.
func (c *Client) Discover(ctx context.Context) (Discovery, error) {
	var found Discovery
	for _, root := range []string{"/api", "/apis"} {
		if err := c.discoverRoot(ctx, root, &found); err != nil {
			return Discovery{}, fmt.Errorf("discover %s: %w", root, err)
		}
	}
	seen := map[schema.GroupResource]bool{}
	for i, served := range found.Resources {
		name := schema.GroupResource{Group: served.Group, Resource: served.Plural}
		found.Resources[i].Preferred = !seen[name]
		seen[name] = true
	}
	return found, nil
}

// Version asks the apiserver for its version.
func (c *Client) Version(ctx context.Context) (version.Info, error) {
	return getJSON[version.Info](ctx, c, Request{Path: "/version"})
}

// discoveryRoot has room for the aggregated answer and for both legacy ones.
type discoveryRoot struct {
	Items    []apidiscoveryv2.APIGroupDiscovery `json:"items"`
	Versions []string                           `json:"versions"`
	Groups   []metav1.APIGroup                  `json:"groups"`
}

func (c *Client) discoverRoot(ctx context.Context, path string, found *Discovery) error {
	root, err := getJSON[discoveryRoot](ctx, c, Request{Path: path, Header: http.Header{"Accept": {acceptAggregated}}})
	if err != nil {
		return err
	}
	for _, group := range root.Items {
		found.addAggregated(group)
	}
	for _, groupVersion := range root.legacyVersions() {
		served, err := c.servedIn(ctx, groupVersion)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			found.Unavailable = append(found.Unavailable, groupVersion)
		}
		found.Resources = append(found.Resources, served...)
	}
	return nil
}

func (r discoveryRoot) legacyVersions() []schema.GroupVersion {
	var versions []schema.GroupVersion
	for _, name := range r.Versions {
		versions = append(versions, schema.GroupVersion{Version: name})
	}
	for _, group := range r.Groups {
		for _, entry := range group.Versions {
			versions = append(versions, schema.GroupVersion{Group: group.Name, Version: entry.Version})
		}
	}
	return versions
}

func (d *Discovery) addAggregated(group apidiscoveryv2.APIGroupDiscovery) {
	for _, entry := range group.Versions {
		if entry.Freshness == apidiscoveryv2.DiscoveryFreshnessStale {
			d.Unavailable = append(d.Unavailable, schema.GroupVersion{Group: group.Name, Version: entry.Version})
			continue
		}
		for _, resource := range entry.Resources {
			if resource.ResponseKind == nil || resource.ResponseKind.Kind == "" { // it has only subresources
				continue
			}
			namespaced := resource.Scope == apidiscoveryv2.ScopeNamespace
			d.Resources = append(d.Resources, Served{
				Resource: Resource{group.Name, entry.Version, resource.ResponseKind.Kind, resource.Resource, namespaced},
				Verbs:    resource.Verbs,
			})
		}
	}
}

// servedIn lists one group version's resources, without their subresources.
func (c *Client) servedIn(ctx context.Context, groupVersion schema.GroupVersion) ([]Served, error) {
	path, err := joinSegments(groupVersionSegments(groupVersion))
	if err != nil {
		return nil, err
	}
	list, err := getJSON[metav1.APIResourceList](ctx, c, Request{Path: path})
	var served []Served
	for _, resource := range list.APIResources {
		if !strings.Contains(resource.Name, "/") {
			served = append(served, Served{
				Resource: Resource{groupVersion.Group, groupVersion.Version, resource.Kind, resource.Name, resource.Namespaced},
				Verbs:    resource.Verbs,
			})
		}
	}
	return served, err
}

func getJSON[T version.Info | discoveryRoot | metav1.APIResourceList](ctx context.Context, c *Client, request Request) (T, error) {
	var answer T
	body, err := c.call(ctx, request)
	if err == nil && json.Unmarshal(body, &answer) != nil {
		err = fmt.Errorf("%s does not answer like a Kubernetes apiserver", c.config.Server)
	}
	return answer, err
}
