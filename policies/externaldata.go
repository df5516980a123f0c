package policies

import (
	"crypto/tls"
	"time"
)

// ExternalData says how policies call the providers that their sources define.
type ExternalData struct {
	// Certificate, if set, is called when a provider asks for a client's certificate.
	Certificate func(*tls.CertificateRequestInfo) (*tls.Certificate, error)
	// CacheTTL is how long a validator may reuse an answer. Zero keeps none.
	CacheTTL time.Duration
}
