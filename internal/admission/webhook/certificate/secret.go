package certificate

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	formatAnnotation = "postern.dev/format"
	format           = "1"
)

// storedAuthority reads the authority that all replicas share, and replaces one that is due or was erased.
func (k *Keeper) storedAuthority(ctx context.Context, now time.Time) (*Authority, error) {
	authority, err := k.readOrReplace(ctx, now)
	if apierrors.IsConflict(err) { // another replica replaced it first
		authority, err = k.readOrReplace(ctx, now)
	}
	if err != nil {
		return nil, fmt.Errorf("Secret/%s: %w", k.options.SecretName, err)
	}
	return authority, nil
}

func (k *Keeper) readOrReplace(ctx context.Context, now time.Time) (*Authority, error) {
	secret, err := k.options.Secrets.Get(ctx, k.options.SecretName)
	if err != nil {
		return nil, err
	}
	if found := secret.Annotations[formatAnnotation]; found != format {
		return nil, fmt.Errorf("it has format %q, and this Postern reads format %s", found, format)
	}
	if cert := secret.Data[corev1.TLSCertKey]; len(cert) > 0 {
		stored, err := ParseAuthority(cert, secret.Data[corev1.TLSPrivateKeyKey])
		if err != nil || !isDue(stored.pair.Leaf, now) {
			return stored, err
		}
	}
	fresh, err := NewAuthority(k.options.SecretName, now, k.options.AuthorityLifetime)
	if err != nil {
		return nil, err
	}
	secret.Data = map[string][]byte{corev1.TLSCertKey: fresh.CertPEM, corev1.TLSPrivateKeyKey: fresh.KeyPEM}
	if _, err := k.options.Secrets.Update(ctx, secret); err != nil {
		return nil, err
	}
	k.options.Log.InfoContext(ctx, "certificate authority replaced", "expires", fresh.pair.Leaf.NotAfter)
	return fresh, nil
}
