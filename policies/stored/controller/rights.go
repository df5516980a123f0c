package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/kube/access"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
)

// grantedMaxAge is how long a right is taken to last. One that is missing is asked for at every check.
const grantedMaxAge = time.Minute

// A right is a verb on a resource, in the whole cluster.
type right struct {
	verb     string
	resource schema.GroupResource
}

// rights remembers the apiserver's answers.
type rights map[right]answer

type answer struct {
	granted bool
	expires time.Time
}

// missingRights names the rights that the policies need and Postern lacks, in one message or none.
func (c *Controller) missingRights(ctx context.Context, made []*policies.Policy) ([]string, error) {
	needed, err := c.neededRights(ctx, made)
	if err != nil {
		return nil, err
	}
	var lacking []string
	for _, r := range needed {
		granted, err := c.isGranted(ctx, r)
		if err != nil {
			return nil, err
		}
		if !granted {
			lacking = append(lacking, r.verb+" "+r.resource.String())
		}
	}
	if len(lacking) == 0 {
		return nil, nil
	}
	slices.Sort(lacking)
	const advice = "run postern install again, or add them to install.admission.rules"
	return []string{fmt.Sprintf("it needs rights that Postern lacks: %s; %s", strings.Join(slices.Compact(lacking), ", "), advice)}, nil
}

func (c *Controller) neededRights(ctx context.Context, made []*policies.Policy) (needed []right, _ error) {
	for _, policy := range made {
		if policy.Authorizes {
			needed = append(needed, right{"create", schema.GroupResource{Group: authorizationv1.GroupName, Resource: "subjectaccessreviews"}})
		}
		for _, parent := range match.Parents(policy.Rules, nil) {
			needed = append(needed, right{"get", parent})
		}
		for _, kind := range slices.Concat(policy.Inventory...) {
			resource, err := c.Source.Client.Resolve(ctx, kind)
			if kubeclient.IsUnknownKind(err) {
				continue
			}
			if err != nil {
				return nil, err
			}
			name := schema.GroupResource{Group: resource.Group, Resource: resource.Plural}
			needed = append(needed, right{"list", name})
			if c.Watches {
				needed = append(needed, right{"watch", name})
			}
		}
	}
	return needed, nil
}

func (c *Controller) isGranted(ctx context.Context, r right) (bool, error) {
	if known := c.rights[r]; c.Now().Before(known.expires) {
		return known.granted, nil
	}
	call := authorizationv1.ResourceAttributes{Verb: r.verb, Group: r.resource.Group, Resource: r.resource.Resource}
	granted, err := access.Allowed(ctx, c.Source.Client, call)
	if err != nil {
		return false, fmt.Errorf("ask whether Postern may %s %s: %w", r.verb, r.resource, err)
	}

	known := answer{granted: granted, expires: c.nextSync}
	if known.granted {
		known.expires = c.Now().Add(grantedMaxAge)
	}
	if c.rights == nil {
		c.rights = rights{}
	}
	c.rights[r] = known
	return known.granted, nil
}
