package kubeclient

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"
)

func newTransport(config Config, identity *credentials) (*http.Transport, error) {
	tlsConfig, err := newTLSConfig(config, identity)
	if err != nil {
		return nil, err
	}
	proxy := http.ProxyFromEnvironment
	if config.ProxyURL != "" {
		address, err := url.Parse(config.ProxyURL)
		if err != nil {
			return nil, errors.New("the proxy's address is not a URL") // the parser's error would quote its password
		}
		proxy = http.ProxyURL(address)
	}
	return &http.Transport{
		Proxy:               proxy,
		DialContext:         (&net.Dialer{Timeout: 5 * time.Second, KeepAlive: 30 * time.Second}).DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 32,
		IdleConnTimeout:     90 * time.Second,
		ForceAttemptHTTP2:   true,
		// Without pings, every call would share a half-open connection until the kernel gave up on it.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second, PingTimeout: 15 * time.Second},
	}, nil
}

func newTLSConfig(config Config, identity *credentials) (*tls.Config, error) {
	tlsConfig := &tls.Config{
		MinVersion:         tls.VersionTLS12,
		ServerName:         config.ServerName,
		InsecureSkipVerify: config.InsecureSkipVerify,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			if held := identity.current.Load(); held != nil && held.cert != nil {
				return held.cert, nil
			}
			return clientCertificate(config)
		},
	}
	if _, err := clientCertificate(config); err != nil {
		return nil, err
	}
	roots, err := dataOrFile(config.CAData, config.CAFile)
	if err != nil {
		return nil, fmt.Errorf("certificate authority: %w", err)
	}
	if len(roots) == 0 && config.CAFile == "" {
		return tlsConfig, nil
	}
	tlsConfig.RootCAs = x509.NewCertPool()
	if !tlsConfig.RootCAs.AppendCertsFromPEM(roots) {
		return nil, errors.New("certificate authority: it holds no PEM certificate")
	}
	return tlsConfig, nil
}

// clientCertificate is empty, which sends none, when none is configured.
func clientCertificate(config Config) (*tls.Certificate, error) {
	certPEM, certErr := dataOrFile(config.CertData, config.CertFile)
	keyPEM, keyErr := dataOrFile(config.KeyData, config.KeyFile)
	var cert tls.Certificate
	err := errors.Join(certErr, keyErr)
	if err == nil && len(certPEM)+len(keyPEM) > 0 {
		cert, err = tls.X509KeyPair(certPEM, keyPEM)
	}
	if err != nil {
		return nil, fmt.Errorf("client certificate: %w", err)
	}
	return &cert, nil
}

func dataOrFile(data []byte, path string) ([]byte, error) {
	if len(data) > 0 || path == "" {
		return data, nil
	}
	return os.ReadFile(path)
}
