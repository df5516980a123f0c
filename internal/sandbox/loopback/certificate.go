package loopback

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"path/filepath"

	"postern.dev/postern/internal/admission/webhook/certificate"
)

// Certificate is a self-signed certificate on disk. It is its own authority.
type Certificate struct {
	CertFile, KeyFile string
	PEM               []byte // the content of CertFile, for a caBundle
}

// WriteCertificate writes NAME.crt and NAME.key to dir, valid for a year for the loopback
// addresses and for the given hosts, as a server or as a client.
func WriteCertificate(dir, name string, hosts ...string) (Certificate, error) {
	cert, key, err := certificate.SelfSigned(name, append([]string{"127.0.0.1", "::1", "localhost"}, hosts...))
	if err != nil {
		return Certificate{}, err
	}
	c := Certificate{CertFile: filepath.Join(dir, name+".crt"), KeyFile: filepath.Join(dir, name+".key"), PEM: cert}
	return c, errors.Join(os.WriteFile(c.CertFile, cert, 0o600), os.WriteFile(c.KeyFile, key, 0o600))
}

// Trust returns a client configuration that accepts this certificate and no other.
func (c Certificate) Trust() *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.PEM)
	return &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
}
