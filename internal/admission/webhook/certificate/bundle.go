package certificate

import (
	"crypto/x509"
	"encoding/pem"
)

const blockType = "CERTIFICATE"

// CleanBundle keeps the certificates of a PEM text and drops all else, such as a private key.
// It gives nil if there are none.
func CleanBundle(text []byte) []byte { return EncodeBundle(ParseBundle(text)...) }

// ParseBundle reads PEM certificates. It passes over what it cannot read, as the apiserver does.
func ParseBundle(text []byte) []*x509.Certificate {
	var certificates []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if parsed, err := x509.ParseCertificate(block.Bytes); err == nil && block.Type == blockType {
			certificates = append(certificates, parsed)
		}
	}
	return certificates
}

// EncodeBundle writes certificates as PEM.
func EncodeBundle(certificates ...*x509.Certificate) []byte {
	var text []byte
	for _, certificate := range certificates {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: certificate.Raw})...)
	}
	return text
}
