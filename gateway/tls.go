package gateway

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"postern.dev/postern/internal/config/tlsconfig"
	"postern.dev/postern/internal/document/charset"
	"postern.dev/postern/internal/fault"
)

const certificateMaxAge = time.Second

// A CertificateSource gives the certificate to show now.
type CertificateSource func(*tls.ClientHelloInfo) (*tls.Certificate, error)

// TLSConfig serves a certificate and, given the file of an authority, verifies
// the client certificates that are shown. Each route decides whether it needs one.
func TLSConfig(certificate CertificateSource, clientCAFile string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: certificate}
	// A caller that offers both gets HTTP/1.1, which the apiserver uses anyway for a webhook behind a Service.
	// HTTP/2 hands each call between several goroutines, at a sixth more CPU for a review.
	config.NextProtos = []string{"http/1.1", "h2"}
	if clientCAFile == "" {
		return config, nil
	}
	roots, err := readRoots(clientCAFile)
	config.ClientCAs = roots
	config.ClientAuth = tls.VerifyClientCertIfGiven
	return config, err
}

func readRoots(path string) (*x509.CertPool, error) {
	roots, err := tlsconfig.ReadRoots(path)
	if err != nil {
		return nil, fault.Invalid.Errorf("certificate authority: %w", err)
	}
	return roots, nil
}

// CertificateFiles reads a pair of PEM files now, and again for a handshake
// once a second has passed. It never writes them. A pair that does not match,
// as between the two writes of a renewal, leaves the last good one in use.
func CertificateFiles(certFile, keyFile string, log *slog.Logger) (CertificateSource, error) {
	current, err := readPair(certFile, keyFile)
	if err != nil {
		return nil, fault.Invalid.Wrap(err)
	}

	var mu sync.Mutex
	readAt := time.Now()
	return func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(readAt) < certificateMaxAge {
			return current, nil
		}
		readAt = time.Now()
		fresh, err := readPair(certFile, keyFile)
		if err != nil {
			log.Warn("keeping the last good certificate", "error", err)
		} else if !fresh.Leaf.Equal(current.Leaf) {
			log.Info("certificate reloaded", "expires", fresh.Leaf.NotAfter)
			current = fresh
		}
		return current, nil
	}, nil
}

func readPair(certFile, keyFile string) (*tls.Certificate, error) {
	certPEM, certErr := charset.ReadFile(certFile)
	keyPEM, keyErr := charset.ReadFile(keyFile)
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err := cmp.Or(certErr, keyErr, err); err != nil {
		return nil, fmt.Errorf("certificate %s with key %s: %w", certFile, keyFile, err)
	}
	return &pair, nil
}
