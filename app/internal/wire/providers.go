package wire

import (
	"context"
	"crypto/tls"
	"fmt"

	"postern.dev/postern/internal/document/charset"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
)

// externalData reads the client certificate now, to refuse a bad one, and again for each connection, to follow its renewal.
func (p *Process) externalData(ctx context.Context) (policies.ExternalData, error) {
	settings := p.Config.PolicyLoading
	externalData := policies.ExternalData{CacheTTL: settings.ProviderCacheTTL.Duration}
	if settings.ProviderCert == "" {
		return externalData, nil
	}
	externalData.Certificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return p.providerCertificate(request.Context())
	}
	_, err := p.providerCertificate(ctx)
	return externalData, err
}

func (p *Process) providerCertificate(ctx context.Context) (*tls.Certificate, error) {
	settings := p.Config.PolicyLoading
	cert, err := charset.ReadFile(settings.ProviderCert)
	if err != nil {
		return nil, fault.Invalid.Errorf("policy.providerCert: %w", err)
	}
	key, err := p.Secrets.Value(ctx, settings.ProviderKey)
	if err != nil {
		return nil, fmt.Errorf("policy.providerKey: %w", err)
	}
	pair, err := tls.X509KeyPair(cert, []byte(key))
	if err != nil {
		return nil, fault.Invalid.Errorf("policy.providerCert and policy.providerKey: %w", err)
	}
	return &pair, nil
}
