package preview

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/internal/kube/ready"
	"postern.dev/postern/internal/state/record"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/plan"
)

// These keep a summary small enough for a record.
const (
	maxWarnings     = 50
	maxWarningRunes = 500
	maxHosts        = 200
)

// A summary is what people are told of a plan. It is in the record and not in the stored plan, so a change in it is not a push.
type summary struct {
	Hosts []string `json:"hosts,omitempty"`
	// HTTPS is true if the plan puts TLS on the blueprint's host, which the URL must show before any Ingress is written.
	HTTPS    bool     `json:"https,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// A liveLister lists the live environments the first time that it is called.
type liveLister func() (record.Page[storedEnv], error)

func (p *planner) summarize(ctx context.Context, pending *pendingPlan, planned *plan.Plan) (summary, error) {
	// The list that the links were settled by would not do: a host may have been taken while the manifests were rendered.
	listLive := sync.OnceValues(func() (record.Page[storedEnv], error) { return p.store.list(ctx, Query{Live: true}) })

	var told summary
	var routers []*unstructured.Unstructured
	for _, declaration := range planned.Objects {
		if hosts := object.Hosts(declaration.Props); len(hosts) > 0 {
			told.Hosts, routers = append(told.Hosts, hosts...), append(routers, declaration.Object())
		}
	}
	slices.Sort(told.Hosts)
	told.Hosts = slices.Compact(told.Hosts)
	if err := authorizeHosts(ctx, pending, told.Hosts, listLive); err != nil {
		return summary{}, err
	}
	told.Hosts = told.Hosts[:min(len(told.Hosts), maxHosts)]
	told.HTTPS = planned.Host != "" && (pending.request.blueprint.URL.HasTLS() || ready.CoversHost(routers, planned.Host))

	warnings, err := p.takenHosts(ctx, pending, told.Hosts, routers, listLive)
	if err != nil {
		return summary{}, err
	}
	// What the plan took away goes last, since a chart can have dozens.
	for _, lost := range []bool{false, true} {
		for _, warning := range planned.Warnings {
			if slices.Contains(planned.Changes, warning) == lost {
				warnings = append(warnings, warning.String())
			}
		}
	}

	hide := pending.secrets.Redactor()
	for _, warning := range warnings[:min(len(warnings), maxWarnings)] {
		told.Warnings = append(told.Warnings, fmt.Sprintf("%.*s", maxWarningRunes, hide(warning)))
	}
	if more := len(warnings) - maxWarnings; more > 0 {
		told.Warnings = append(told.Warnings, fmt.Sprintf("and %d more, which postern plan shows", more))
	}
	return told, nil
}

// A holder answers for a host. It has an id if it is an environment, and else only a kind.
type holder struct{ id, kind string }

// takenHosts warns of each host that something else in the cluster answers for.
func (p *planner) takenHosts(
	ctx context.Context, pending *pendingPlan, hosts []string, routers []*unstructured.Unstructured, listLive liveLister,
) (warnings []string, err error) {
	kinds := map[schema.GroupVersionKind]bool{}
	for _, router := range routers {
		kinds[router.GroupVersionKind()] = true
	}
	holders := map[string]holder{}
	for kind := range kinds {
		if err = findHolders(ctx, pending, kind, holders); err != nil {
			break
		}
	}
	if apierrors.IsForbidden(err) { // Postern may have rights only inside its environments
		err = findRecordedHolders(pending, listLive, holders)
	}
	if err != nil {
		return nil, fmt.Errorf("look for others that use its hosts: %w", err)
	}

	for _, host := range slices.Sorted(maps.Keys(holders)) {
		if !slices.Contains(hosts, host) {
			continue
		}
		name := "another " + holders[host].kind + " in the cluster"
		if id := holders[host].id; id != "" {
			name = p.store.nameFor(ctx, id, pending.request.identity.Repo)
		}
		warnings = append(warnings, fmt.Sprintf(
			"the host %s is already taken by %s; give each environment its own with the blueprint's url.host", host, name))
	}
	return warnings, nil
}

func findHolders(ctx context.Context, pending *pendingPlan, kind schema.GroupVersionKind, holders map[string]holder) error {
	at := pending.target
	resource, err := at.client.Resolve(ctx, kind)
	if kubeclient.IsUnknownKind(err) {
		return nil
	}
	if err != nil {
		return err
	}

	note := func(other metav1.Object, host string) {
		if other.GetNamespace() != pending.plan.Inventory.Namespace && other.GetDeletionTimestamp() == nil {
			holders[strings.ToLower(host)] = holder{id: other.GetLabels()[Label], kind: kind.Kind}
		}
	}
	if kind == networkingv1.SchemeGroupVersion.WithKind("Ingress") {
		return eachIngressHost(ctx, kubeclient.For[*networkingv1.Ingress](at.client, resource), note)
	}
	for other, err := range kubeclient.For[*unstructured.Unstructured](at.client, resource).All(ctx, kubeclient.ListOptions{}) {
		if err != nil {
			return err
		}
		for _, host := range object.Hosts(other.Object) {
			note(other, host)
		}
	}
	return nil
}

// eachIngressHost reads Ingresses by their type, and so as protobuf, since a cluster can have thousands.
func eachIngressHost(ctx context.Context, ingresses kubeclient.Collection[*networkingv1.Ingress], note func(metav1.Object, string)) error {
	for ingress, err := range ingresses.All(ctx, kubeclient.ListOptions{}) {
		if err != nil {
			return err
		}
		for _, rule := range ingress.Spec.Rules {
			note(ingress, rule.Host)
		}
	}
	return nil
}

func findRecordedHolders(pending *pendingPlan, listLive liveLister, holders map[string]holder) error {
	page, err := listLive()
	for _, other := range page.Records {
		if other.Key == pending.base.Key || other.Value.Cluster != pending.target.cluster {
			continue
		}
		for _, host := range other.Value.Hosts {
			holders[host] = holder{id: other.Key}
		}
	}
	return err
}

func (e storedEnv) urlRule() ready.URLRule {
	rule := e.URL
	if e.HTTPS && rule.Scheme == "" && rule.Ingress+rule.Service+rule.Output == "" {
		rule.Scheme = "https"
	}
	return rule
}
