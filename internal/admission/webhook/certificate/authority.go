// Package certificate makes certificate authorities, and serving certificates from them. Start at [NewAuthority].
package certificate

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"time"
)

// maxBackdating allows for a verifier whose clock is behind.
const maxBackdating = time.Hour

// An Authority signs serving certificates.
type Authority struct {
	CertPEM, KeyPEM []byte
	Cert            *x509.Certificate

	key crypto.PrivateKey
}

// NewAuthority makes a self-signed authority.
func NewAuthority(name string, now time.Time, lifetime time.Duration) (*Authority, error) {
	template := newTemplate(name, nil, now, lifetime)
	template.IsCA, template.BasicConstraintsValid, template.MaxPathLenZero = true, true, true
	template.KeyUsage = x509.KeyUsageCertSign
	pair, err := sign(template, nil)
	if err != nil {
		return nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		return nil, err
	}
	return ParseAuthority(EncodeBundle(pair.Leaf), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
}

// SelfSigned makes a certificate for a year that is its own authority, for the hosts as a server or as a client.
func SelfSigned(name string, hosts []string) (certPEM, keyPEM []byte, err error) {
	template := newTemplate(name, hosts, time.Now(), 365*24*time.Hour)
	template.IsCA, template.BasicConstraintsValid = true, true
	template.KeyUsage = x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	pair, err := sign(template, nil)
	if err != nil {
		return nil, nil, err
	}
	// Not PKCS #8, which the apiserver does not read as the key of service account tokens.
	key, err := x509.MarshalECPrivateKey(pair.PrivateKey.(*ecdsa.PrivateKey))
	return EncodeBundle(pair.Leaf), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: key}), err
}

// ParseAuthority reads an authority from PEM, whoever made it.
func ParseAuthority(certPEM, keyPEM []byte) (*Authority, error) {
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil, err
	}
	if !pair.Leaf.IsCA {
		return nil, errors.New("the certificate is not an authority's")
	}
	return &Authority{CertPEM: certPEM, KeyPEM: keyPEM, Cert: pair.Leaf, key: pair.PrivateKey}, nil
}

// Issue makes a serving certificate for the hosts. It ends no later than the authority.
func (a *Authority) Issue(hosts []string, now time.Time, lifetime time.Duration) (*tls.Certificate, error) {
	template := newTemplate("Postern", hosts, now, min(lifetime, a.Cert.NotAfter.Sub(now)))
	template.KeyUsage = x509.KeyUsageDigitalSignature
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	return sign(template, a)
}

// Is reports whether cert is the authority's own. A nil authority has none.
func (a *Authority) Is(cert *x509.Certificate) bool { return a != nil && a.Cert.Equal(cert) }

func newTemplate(name string, hosts []string, now time.Time, lifetime time.Duration) *x509.Certificate {
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: now.Add(-min(maxBackdating, lifetime/10)),
		NotAfter:  now.Add(lifetime),
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return template
}

// sign gives the template a new key. With no parent, that key signs it.
func sign(template *x509.Certificate, parent *Authority) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if parent == nil {
		parent = &Authority{Cert: template, key: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent.Cert, key.Public(), parent.key)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}
