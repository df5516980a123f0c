// Package rotation gives each replica a serving certificate from the install's own authority, and replaces
// both before they expire, in an order that fails no call. Start at [Rotator].
package rotation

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

	"postern.dev/postern/internal/admission/webhook/certificate"
	"postern.dev/postern/kubeclient"
)

const (
	syncsPerOverlap = 6
	syncTimeout     = 10 * time.Second
	startPause      = time.Second
)

var errNotIssued = errors.New("no serving certificate has been issued yet")

// Trust is the PEM bundles by which callers verify the gateway.
type Trust interface {
	// EditBundles passes each bundle through edit, perhaps more than once, and stores what changed.
	EditBundles(ctx context.Context, edit func(bundle []byte) []byte) error
}

// Options describe a Rotator. All are required.
type Options struct {
	// Secrets holds the Secret with the authority. The rotator never creates it.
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

// A Rotator holds one replica's serving certificate, whose key never leaves the process.
//
// Replicas share the authority through a Secret, and need no other coordination. Each of them:
//  1. keeps the stored authority, and the one that it signs with, in the webhooks' CA bundles;
//  2. signs with the stored authority once that has been in the bundles for the overlap;
//  3. removes any other authority after twice the overlap, by when every replica has switched.
type Rotator struct {
	options Options
	leaf    atomic.Pointer[tls.Certificate]
	failure atomic.Pointer[error]

	signer, stored *certificate.Authority
	trustedSince   time.Time            // of stored; zero while a bundle lacks it
	unusedSince    map[string]time.Time // by certificate
}

// New makes a rotator that has no certificate until its first sync.
func New(options Options) *Rotator { return &Rotator{options: options} }

// Certificate gives the certificate to show now.
func (r *Rotator) Certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if leaf := r.leaf.Load(); leaf != nil {
		return leaf, nil
	}
	return nil, errNotIssued
}

// Err is the last sync's failure.
func (r *Rotator) Err() error {
	if failure := r.failure.Load(); failure != nil {
		return *failure
	}
	return errNotIssued
}

// Run syncs until ctx ends.
func (r *Rotator) Run(ctx context.Context) error {
	for {
		if err := r.sync(ctx); err != nil && ctx.Err() == nil {
			r.options.Log.WarnContext(ctx, "cannot keep the certificate", "error", err)
		}

		pause := r.options.Overlap / syncsPerOverlap
		if r.leaf.Load() == nil { // nothing can be served yet
			pause = min(pause, startPause)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
	}
}

// sync takes whichever steps are due. Only one may run at a time.
func (r *Rotator) sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	// The leaf needs no cluster, so it is renewed through an outage too.
	err := errors.Join(r.followAuthority(ctx), r.renewLeaf(ctx))
	r.failure.Store(&err)
	return err
}

func (r *Rotator) followAuthority(ctx context.Context) error {
	stored, err := r.storedAuthority(ctx, r.options.Now())
	if err != nil {
		return err
	}
	if !r.stored.Is(stored.Cert) {
		r.stored, r.trustedSince = stored, time.Time{}
	}
	if err := r.publish(ctx); err != nil {
		return err
	}
	now := r.options.Now()
	r.trustedSince = cmp.Or(r.trustedSince, now)
	urgent := r.signer == nil || now.After(r.signer.Cert.NotAfter)
	if r.signer != r.stored && (urgent || now.Sub(r.trustedSince) >= r.options.Overlap) {
		return r.issue(ctx, r.stored)
	}
	return nil
}

// publish brings the bundles up to date: steps 1 and 3 of [Rotator].
func (r *Rotator) publish(ctx context.Context) error {
	now := r.options.Now()
	unusedSince := map[string]time.Time{}
	defer func() { r.unusedSince = unusedSince }()
	isRetired := func(trusted *x509.Certificate) bool {
		if r.stored.Is(trusted) || r.signer.Is(trusted) {
			return false
		}
		key := string(trusted.Raw)
		unusedSince[key] = cmp.Or(r.unusedSince[key], now)
		return now.Sub(unusedSince[key]) >= 2*r.options.Overlap
	}
	return r.options.Trust.EditBundles(ctx, func(bundle []byte) []byte {
		trusted := slices.DeleteFunc(certificate.ParseBundle(bundle), isRetired)
		if !slices.ContainsFunc(trusted, r.stored.Is) {
			trusted = append(trusted, r.stored.Cert)
			r.trustedSince = time.Time{}
		}
		if r.signer != nil && !slices.ContainsFunc(trusted, r.signer.Is) {
			trusted = append(trusted, r.signer.Cert)
		}
		return certificate.EncodeBundle(trusted...)
	})
}

func (r *Rotator) renewLeaf(ctx context.Context) error {
	now := r.options.Now()
	if r.signer == nil || !isDue(r.leaf.Load().Leaf, now) {
		return nil
	}
	if now.After(r.signer.Cert.NotAfter) {
		return errors.New("the certificate authority has expired")
	}
	return r.issue(ctx, r.signer)
}

// isDue reports whether a certificate is in the last third of its life.
func isDue(cert *x509.Certificate, now time.Time) bool {
	return cert.NotAfter.Sub(now) < cert.NotAfter.Sub(cert.NotBefore)/3
}

func (r *Rotator) issue(ctx context.Context, signer *certificate.Authority) error {
	leaf, err := signer.Issue(r.options.Hosts, r.options.Now(), r.options.LeafLifetime)
	if err != nil {
		return err
	}
	r.signer = signer
	r.leaf.Store(leaf)
	r.options.Log.InfoContext(ctx, "serving certificate issued", "expires", leaf.Leaf.NotAfter)
	return nil
}
