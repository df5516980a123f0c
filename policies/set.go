package policies

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies/internal/reads"
)

// The default limits on one evaluation of one policy.
const (
	DefaultTimeout = 3 * time.Second
	DefaultMemory  = 256 << 20
)

// Limits bound one evaluation of one policy. A zero field takes its default.
type Limits struct {
	Timeout time.Duration
	// Memory is how many bytes the heap may grow by while the policy runs.
	Memory uint64
}

// A Set is compiled policies. It never changes; a reload makes a new one.
type Set struct {
	// Revision is a digest of every source's content.
	Revision string
	// Policies are in the order in which they run: packages by name, then constraints by name.
	Policies   []*Policy
	Exceptions []Exception
	// Exclusions are the namespaces that Gatekeeper's Config keeps from every constraint.
	Exclusions map[Point][]string

	limits Limits
	memo   *memo
	// What any package reads of the review, and what any template reads of the request.
	packageReads, templateReads reads.Shape
}

// Compile makes a set of bundles. Their packages and data share one tree, as they would in OPA.
func Compile(limits Limits, bundles ...*Bundle) (*Set, error) {
	set := &Set{
		Revision: revision(bundles),
		limits:   Limits{cmp.Or(limits.Timeout, DefaultTimeout), cmp.Or(limits.Memory, DefaultMemory)},
		memo:     newMemo(),
	}
	data, err := mergeData(bundles)
	if err != nil {
		return nil, err
	}
	packages, packagesErr := compilePackages(bundles, data)
	resources, resourcesErr := compileResources(bundles)
	listed, listedErr := exceptionsInData(data)
	if err := errors.Join(packagesErr, resourcesErr, listedErr); err != nil {
		return nil, fault.Invalid.Wrap(err)
	}
	set.Policies = slices.Concat(packages, resources.constraints)
	set.Exceptions = slices.Concat(resources.exceptions, listed)
	set.Exclusions = resources.exclusions

	for _, policy := range set.Policies {
		for _, p := range []*program{policy.mutate, policy.validate} {
			switch {
			case p == nil:
			case p.isTemplate():
				set.templateReads.Add(p.reads)
			default:
				set.packageReads.Add(p.reads)
			}
		}
	}
	return set, nil
}

func revision(bundles []*Bundle) string {
	hash := sha256.New()
	for _, bundle := range bundles {
		hash.Write(bundle.digest[:])
	}
	return hex.EncodeToString(hash.Sum(nil)[:6])
}
