package rotation

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"postern.dev/postern/internal/admission/webhook/certificate"
	"postern.dev/postern/internal/fault/retry"
)

const (
	formatAnnotation = "postern.dev/format"
	format           = "1"
)

// storedAuthority reads the authority that all replicas share, and replaces one that is due or was erased.
func (r *Rotator) storedAuthority(ctx context.Context, now time.Time) (*certificate.Authority, error) {
	var authority *certificate.Authority
	err := retry.OnConflict(ctx, func() (conflict bool, err error) {
		authority, err = r.readOrReplace(ctx, now)
		return apierrors.IsConflict(err), err // another replica replaced it first
	})
	if err != nil {
		return nil, fmt.Errorf("Secret/%s: %w", r.options.SecretName, err)
	}
	return authority, nil
}

func (r *Rotator) readOrReplace(ctx context.Context, now time.Time) (*certificate.Authority, error) {
	secret, err := r.options.Secrets.Get(ctx, r.options.SecretName)
	if err != nil {
		return nil, err
	}
	if found := secret.Annotations[formatAnnotation]; found != format {
		return nil, fmt.Errorf("it has format %q, and this Postern reads format %s", found, format)
	}
	if cert := secret.Data[corev1.TLSCertKey]; len(cert) > 0 {
		stored, err := certificate.ParseAuthority(cert, secret.Data[corev1.TLSPrivateKeyKey])
		if err != nil || !isDue(stored.Cert, now) {
			return stored, err
		}
	}
	fresh, err := certificate.NewAuthority(r.options.SecretName, now, r.options.AuthorityLifetime)
	if err != nil {
		return nil, err
	}
	secret.Data = map[string][]byte{corev1.TLSCertKey: fresh.CertPEM, corev1.TLSPrivateKeyKey: fresh.KeyPEM}
	if _, err := r.options.Secrets.Update(ctx, secret); err != nil {
		return nil, err
	}
	r.options.Log.InfoContext(ctx, "certificate authority replaced", "expires", fresh.Cert.NotAfter)
	return fresh, nil
}
