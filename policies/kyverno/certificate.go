package kyverno

import (
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
)

// decodeCertificate is x509.decode: a certificate or a request for one, under the names of Go's fields.
// As in Kyverno, the key must be RSA.
func decodeCertificate(text string) (any, error) {
	block, _ := pem.Decode([]byte(text))
	switch {
	case block == nil:
		return nil, errors.New("x509.decode: the text is not PEM")
	case block.Type == "CERTIFICATE":
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		return certificateFields(certificate, &certificate.PublicKey)
	case block.Type == "CERTIFICATE REQUEST":
		request, err := x509.ParseCertificateRequest(block.Bytes)
		if err != nil {
			return nil, err
		}
		return certificateFields(request, &request.PublicKey)
	}
	return nil, fmt.Errorf("x509.decode: %q is not a CERTIFICATE or a CERTIFICATE REQUEST", block.Type)
}

// certificateFields first writes the key's modulus as text, since no number in CEL could hold it.
func certificateFields(certificate any, key *any) (any, error) {
	public, isRSA := (*key).(*rsa.PublicKey)
	if !isRSA {
		return nil, errors.New("x509.decode: the key is not RSA")
	}
	*key = map[string]any{"N": public.N.String(), "E": public.E}
	data, err := json.Marshal(certificate)
	if err != nil {
		return nil, err
	}
	return parseJSON(string(data))
}
