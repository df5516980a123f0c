// Package certificate is an install's own certificate authority, and the
// serving certificates that each replica issues from it. Both are replaced
// before they expire, in an order that fails no call.
package certificate

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"time"
)

// maxBackdating allows for a verifier whose clock is behind.
const maxBackdating = time.Hour

// An Authority signs serving certificates.
type Authority struct {
	CertPEM, KeyPEM []byte

	pair tls.Certificate
}

// NewAuthority makes a self-signed authority.
func NewAuthority(name string, now time.Time, lifetime time.Duration) (*Authority, error) {
	template := valid(name, now, lifetime)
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
	return &Authority{CertPEM: encodeBundle(pair.Leaf), KeyPEM: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), pair: *pair}, nil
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
	return &Authority{CertPEM: certPEM, KeyPEM: keyPEM, pair: pair}, nil
}

// Issue makes a serving certificate for the hosts. It ends no later than the authority.
func (a *Authority) Issue(hosts []string, now time.Time, lifetime time.Duration) (*tls.Certificate, error) {
	template := valid("Postern", now, min(lifetime, a.pair.Leaf.NotAfter.Sub(now)))
	template.DNSNames = hosts
	template.KeyUsage, template.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	return sign(template, &a.pair)
}

func (a *Authority) is(other *x509.Certificate) bool { return a != nil && a.pair.Leaf.Equal(other) }

func valid(name string, now time.Time, lifetime time.Duration) *x509.Certificate {
	return &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: now.Add(-min(maxBackdating, lifetime/10)),
		NotAfter:  now.Add(lifetime),
	}
}

// sign gives the template a new key. With no parent, that key signs it.
func sign(template *x509.Certificate, parent *tls.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if parent == nil {
		parent = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent.Leaf, key.Public(), parent.PrivateKey)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

// isDue reports whether a certificate is in the last third of its life.
func isDue(certificate *x509.Certificate, now time.Time) bool {
	return certificate.NotAfter.Sub(now) < certificate.NotAfter.Sub(certificate.NotBefore)/3
}
