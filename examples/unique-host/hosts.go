package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"postern.dev/postern/capability"
)

// An admitted write can still fail, so a claim lapses unless a reconcile finds
// its Ingress. This leaves room for a change of watcher, or for the next tick.
const unconfirmedFor = 3 * time.Minute

// uniqueHost keeps one item per host, whose value names the Ingress that has it.
func uniqueHost() *capability.Capability {
	c := capability.New("unique-host")

	capability.When[*networkingv1.Ingress](c).IsCreatedOrUpdated().
		Validate(claimHosts).
		Reconcile(confirmHosts).
		Finalize(releaseHosts)

	return c
}

func claimHosts(ctx context.Context, req *capability.Request[*networkingv1.Ingress]) error {
	var denials []error
	for i, rule := range req.Object.Spec.Rules {
		if rule.Host == "" || req.OldObject != nil && hasHost(req.OldObject, rule.Host) {
			continue
		}
		holder, err := claim(ctx, req.Store, rule.Host, nameOf(req.Object), unconfirmedFor)
		if err != nil {
			return err
		}
		if holder != nameOf(req.Object) {
			denials = append(denials, &capability.Denial{
				Message: fmt.Sprintf("%s belongs to Ingress %s", rule.Host, holder),
				Field:   fmt.Sprintf("spec.rules[%d].host", i),
				Code:    http.StatusConflict,
			})
		}
	}
	return errors.Join(denials...)
}

func confirmHosts(ctx context.Context, change *capability.Change[*networkingv1.Ingress]) error {
	ingress := change.Object
	for _, rule := range ingress.Spec.Rules {
		if rule.Host == "" {
			continue
		}
		holder, err := claim(ctx, change.Store, rule.Host, nameOf(ingress), capability.Forever)
		if err == nil && holder != nameOf(ingress) { // both are older than this capability
			err = change.Event(ctx, ingress, corev1.EventTypeWarning, "HostTaken", rule.Host+" belongs to Ingress "+holder)
		}
		if err != nil {
			return err
		}
	}
	return release(ctx, change.Store, nameOf(ingress), func(claim capability.Item) bool {
		// An unconfirmed claim may be for an update that is on its way.
		return claim.ExpiresAt.IsZero() && !hasHost(ingress, claim.Key)
	})
}

func releaseHosts(ctx context.Context, change *capability.Change[*networkingv1.Ingress]) error {
	return release(ctx, change.Store, nameOf(change.Object), func(capability.Item) bool { return true })
}

// claim takes a free host, or extends the claimant's own unconfirmed claim, and says who holds it.
func claim(ctx context.Context, store capability.Store, host, claimant string, ttl time.Duration) (holder string, err error) {
	for {
		held, err := store.GetFresh(ctx, host)
		switch {
		case errors.Is(err, capability.ErrNotFound):
			_, err = store.Create(ctx, host, []byte(claimant), ttl)
		case err != nil, string(held.Value) != claimant, held.ExpiresAt.IsZero():
			return string(held.Value), err
		default:
			_, err = store.CompareAndSwap(ctx, held, held.Value, ttl)
		}
		if !errors.Is(err, capability.ErrConflict) {
			return claimant, err
		}
	}
}

func release(ctx context.Context, store capability.Store, holder string, unwanted func(capability.Item) bool) error {
	claims, err := store.List(ctx, "")
	for _, claim := range claims {
		if string(claim.Value) == holder && unwanted(claim) {
			err = errors.Join(err, store.CompareAndDelete(ctx, claim))
		}
	}
	return err
}

func hasHost(ingress *networkingv1.Ingress, host string) bool {
	return slices.ContainsFunc(ingress.Spec.Rules, func(rule networkingv1.IngressRule) bool { return rule.Host == host })
}

func nameOf(ingress *networkingv1.Ingress) string { return ingress.Namespace + "/" + ingress.Name }
