package certificate

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/kubeclient"
)

const (
	syncsPerOverlap = 6
	syncTimeout     = 10 * time.Second
	startPause      = time.Second
)

// ErrNotIssued means that the first sync has yet to succeed.
var ErrNotIssued = errors.New("no serving certificate has been issued yet")

// Trust is the PEM bundles by which callers verify the gateway.
type Trust interface {
	// EditBundles passes each bundle through edit, perhaps more than once, and stores what changed.
	EditBundles(ctx context.Context, edit func(bundle []byte) []byte) error
}

// Options describe a Keeper. All are required.
type Options struct {
	// Secrets holds the Secret with the authority. The keeper never creates it.
	Secrets    kubeclient.Collection[*corev1.Secret]
	SecretName string
	Trust      Trust
	Hosts      []string

	AuthorityLifetime, LeafLifetime time.Duration
	// Overlap is how long callers must have trusted a new authority before it signs.
	Overlap time.Duration

	Log *slog.Logger
	Now func() time.Time
}

// A Keeper holds one replica's serving certificate, whose key never leaves the process.
//
// Replicas share the authority and need no other coordination. Each keeps the
// stored authority and its own signer in the bundles, changes signer once the
// stored one has been there for the overlap, and removes any other after twice
// that, when every replica has changed too.
type Keeper struct {
	options Options
	leaf    atomic.Pointer[tls.Certificate]
	failure atomic.Pointer[error]

	signer, stored *Authority
	trustedSince   time.Time            // of stored; zero while a bundle lacks it
	unusedSince    map[string]time.Time // by certificate
}

// NewKeeper makes a keeper that has no certificate until its first sync.
func NewKeeper(options Options) *Keeper { return &Keeper{options: options} }

// Certificate gives the certificate to show now.
func (k *Keeper) Certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if leaf := k.leaf.Load(); leaf != nil {
		return leaf, nil
	}
	return nil, ErrNotIssued
}

// Err is the last sync's failure.
func (k *Keeper) Err() error {
	if failure := k.failure.Load(); failure != nil {
		return *failure
	}
	return ErrNotIssued
}

// Run syncs until ctx ends.
func (k *Keeper) Run(ctx context.Context) error {
	for {
		if err := k.Sync(ctx); err != nil && ctx.Err() == nil {
			k.options.Log.WarnContext(ctx, "cannot keep the certificate", "error", err)
		}
		pause := k.options.Overlap / syncsPerOverlap
		if k.leaf.Load() == nil {
			pause = min(pause, startPause)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
	}
}

// Sync takes whichever steps are due. Only one may run at a time.
func (k *Keeper) Sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	// The leaf needs no cluster, so it is renewed through an outage too.
	err := errors.Join(k.followAuthority(ctx), k.renewLeaf(ctx))
	k.failure.Store(&err)
	return err
}

func (k *Keeper) followAuthority(ctx context.Context) error {
	stored, err := k.storedAuthority(ctx, k.options.Now())
	if err != nil {
		return err
	}
	if !k.stored.is(stored.pair.Leaf) {
		k.stored, k.trustedSince = stored, time.Time{}
	}
	if err := k.publish(ctx); err != nil {
		return err
	}
	now := k.options.Now()
	k.trustedSince = cmp.Or(k.trustedSince, now)
	urgent := k.signer == nil || now.After(k.signer.pair.Leaf.NotAfter)
	if k.signer != k.stored && (urgent || now.Sub(k.trustedSince) >= k.options.Overlap) {
		return k.issue(ctx, k.stored)
	}
	return nil
}

func (k *Keeper) publish(ctx context.Context) error {
	now, unusedSince := k.options.Now(), map[string]time.Time{}
	defer func() { k.unusedSince = unusedSince }()
	isRetired := func(trusted *x509.Certificate) bool {
		if k.stored.is(trusted) || k.signer.is(trusted) {
			return false
		}
		key := string(trusted.Raw)
		unusedSince[key] = cmp.Or(k.unusedSince[key], now)
		return now.Sub(unusedSince[key]) >= 2*k.options.Overlap
	}
	return k.options.Trust.EditBundles(ctx, func(bundle []byte) []byte {
		trusted := slices.DeleteFunc(parseBundle(bundle), isRetired)
		if !slices.ContainsFunc(trusted, k.stored.is) {
			trusted, k.trustedSince = append(trusted, k.stored.pair.Leaf), time.Time{}
		}
		if k.signer != nil && !slices.ContainsFunc(trusted, k.signer.is) {
			trusted = append(trusted, k.signer.pair.Leaf)
		}
		return encodeBundle(trusted...)
	})
}

func (k *Keeper) renewLeaf(ctx context.Context) error {
	now := k.options.Now()
	if k.signer == nil || !isDue(k.leaf.Load().Leaf, now) {
		return nil
	}
	if now.After(k.signer.pair.Leaf.NotAfter) {
		return errors.New("the certificate authority has expired")
	}
	return k.issue(ctx, k.signer)
}

func (k *Keeper) issue(ctx context.Context, signer *Authority) error {
	leaf, err := signer.Issue(k.options.Hosts, k.options.Now(), k.options.LeafLifetime)
	if err != nil {
		return err
	}
	k.signer = signer
	k.leaf.Store(leaf)
	k.options.Log.InfoContext(ctx, "serving certificate issued", "expires", leaf.Leaf.NotAfter)
	return nil
}
