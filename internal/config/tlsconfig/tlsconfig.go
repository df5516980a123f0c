// Package tlsconfig reads certificates and certificate authorities from PEM, however the files were saved.
// A client of an outside service starts at Transport; one that trusts a single authority starts at ReadRoots.
package tlsconfig

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"

	"postern.dev/postern/internal/document/charset"
)

// Transport is a copy of net/http's default transport that trusts the authorities in caFile, if one is named,
// as well as the system's.
func Transport(caFile string) (*http.Transport, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if caFile == "" {
		return transport, nil
	}

	roots, err := SystemRootsAnd(caFile)
	transport.TLSClientConfig = &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots}
	return transport, err
}

// SystemRootsAnd is a pool of the system's authorities and those in a file.
func SystemRootsAnd(path string) (*x509.CertPool, error) {
	certificates, err := charset.ReadFile(path)
	if err != nil {
		return nil, err
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	return roots, add(roots, path, certificates)
}

// ReadRoots is a pool of the authorities in a file, and no others.
func ReadRoots(path string) (*x509.CertPool, error) {
	certificates, err := charset.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Roots(path, certificates)
}

// Roots is a pool of the given authorities, and no others. An error calls them by name.
func Roots(name string, certificates []byte) (*x509.CertPool, error) {
	roots := x509.NewCertPool()
	return roots, add(roots, name, certificates)
}

func add(roots *x509.CertPool, name string, certificates []byte) error {
	if !roots.AppendCertsFromPEM(certificates) {
		return fmt.Errorf("%s holds no PEM certificate", name)
	}
	return nil
}
