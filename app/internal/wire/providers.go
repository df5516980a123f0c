package wire

import (
	"crypto/tls"
	"errors"
	"fmt"

	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/document/charset"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
)

// externalDataSettings reads the client certificate now, to refuse a bad one, and again for each connection, to follow its renewal.
func externalDataSettings(settings config.PolicyLoading) (policies.ExternalData, error) {
	externalData := policies.ExternalData{CacheTTL: settings.ProviderCacheTTL.Duration}
	if settings.ProviderCert == "" {
		return externalData, nil
	}
	externalData.Certificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := readKeyPair(settings.ProviderCert, settings.ProviderKey)
		if err != nil {
			return nil, fmt.Errorf("policy.providerCert and policy.providerKey: %w", err)
		}
		return &pair, nil
	}
	if _, err := externalData.Certificate(nil); err != nil {
		return externalData, fault.Invalid.Wrap(err)
	}
	return externalData, nil
}

func readKeyPair(certFile, keyFile string) (tls.Certificate, error) {
	cert, certErr := charset.ReadFile(certFile)
	key, keyErr := charset.ReadFile(keyFile)
	if err := errors.Join(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}
