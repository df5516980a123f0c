// Package chartrepo downloads Helm charts from HTTP repositories and OCI registries.
//
// A pull request chooses the addresses, so none is called unless a [Repository] of the blueprint covers it. That holds for
// where an index, a redirect or a registry's login points, too. Start at [Fetcher.Fetch].
package chartrepo

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/Masterminds/semver/v3"

	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/fault"
)

const (
	maxChartBytes = 16 << 20
	fetchTimeout  = time.Minute
)

// A Package is a chart as "helm package" made it.
type Package struct {
	Version string
	Archive []byte
}

// A Fetcher downloads charts and keeps them briefly. Its zero value is ready for repositories that need no password.
type Fetcher struct {
	Secrets *secret.Resolver
	cache   cache
}

// Fetch gets the highest version that the chart asks for. Callers must not change the result.
func (f *Fetcher) Fetch(ctx context.Context, allowed []Repository, chart Chart) (Package, error) {
	if err := chart.Validate(); err != nil {
		return Package{}, err
	}
	address, repository, err := locate(allowed, chart)
	if err != nil {
		return Package{}, err
	}
	// With the repositories in the key, no blueprint gets what only another's password can read.
	key := fmt.Sprintf("%q %q", allowed, chart)
	if kept, found := f.cache.get(key, time.Now()); found {
		return kept, nil
	}

	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	calls := &caller{allowed: allowed, secrets: f.Secrets}
	var fetched Package
	if address.Scheme == "oci" {
		fetched, err = pull(ctx, calls, address, repository, chart)
	} else {
		fetched, err = download(ctx, calls, address, chart)
	}
	if err != nil {
		return Package{}, explain(err)
	}
	f.cache.add(key, fetched, time.Now())
	return fetched, nil
}

// Satisfies reports whether a version is one that a dependency's version or range asks for.
func Satisfies(version, wanted string) bool {
	_, err := highest([]string{version}, wanted)
	return err == nil
}

// highest picks a version as Helm does: the very one if it is there, or else the highest in the range.
func highest(versions []string, wanted string) (string, error) {
	if wanted != "" && slices.Contains(versions, wanted) {
		return wanted, nil
	}
	constraint, err := semver.NewConstraint(cmp.Or(wanted, "*"))
	if err != nil {
		return "", fault.Invalid.Errorf("%.80q is not a version or a range of versions", wanted)
	}
	var best *semver.Version
	for _, text := range versions {
		version, err := semver.NewVersion(text)
		if err == nil && constraint.Check(version) && (best == nil || version.GreaterThan(best)) {
			best = version
		}
	}
	if best == nil {
		return "", fault.Invalid.Errorf("the repository has no version %.80s of it", cmp.Or(wanted, "*"))
	}
	return best.Original(), nil
}
