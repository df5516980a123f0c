package bundle

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"strings"
	"testing"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
)

func pemPair(t *testing.T, generate func() (crypto.Signer, error)) (private, public string) {
	t.Helper()
	key, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	privateDER, privateErr := x509.MarshalPKCS8PrivateKey(key)
	publicDER, publicErr := x509.MarshalPKIXPublicKey(key.Public())
	if err := errors.Join(privateErr, publicErr); err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: privateDER})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: publicDER}))
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}

func TestEveryKindOfKeySignsAndVerifies(t *testing.T) {
	t.Parallel()
	onCurve := func(curve elliptic.Curve) func() (crypto.Signer, error) {
		return func() (crypto.Signer, error) { return ecdsa.GenerateKey(curve, rand.Reader) }
	}
	for _, c := range []struct {
		algorithms []string
		generate   func() (crypto.Signer, error)
	}{
		{
			[]string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512"},
			func() (crypto.Signer, error) { return rsa.GenerateKey(rand.Reader, 2048) },
		},
		{[]string{"ES256"}, onCurve(elliptic.P256())},
		{[]string{"ES384"}, onCurve(elliptic.P384())},
		{[]string{"ES512"}, onCurve(elliptic.P521())},
		{[]string{"EdDSA"}, func() (crypto.Signer, error) { _, key, err := ed25519.GenerateKey(nil); return key, err }},
	} {
		private, public := pemPair(t, c.generate)
		_, another := pemPair(t, c.generate)
		for _, algorithm := range c.algorithms {
			t.Run(algorithm, func(t *testing.T) {
				source := Files{"p.rego": []byte("package p"), "c.yaml": []byte("{apiVersion: example.com/v1, kind: Kept}")}
				parsed := must.Get(Parse(".", source, func(document.Document) bool { return true }))(t)
				options := PackOptions{Signing: &Signing{Key: private, Algorithm: algorithm, KeyID: "ours"}}
				packed := must.Get(parsed.Pack(source, nil, func(policies.Module) bool { return false }, options))(t)
				files := must.Get(ReadArchive(packed.Archive))(t)
				verify := func(key string) error {
					return Verification{Algorithm: algorithm, Key: func(context.Context) (string, error) { return key, nil }}.verify(t.Context(), files)
				}
				if err := verify(public); err != nil {
					t.Fatal(err)
				}
				wantError(t, verify(another), "signature is not valid")
				shared := Verification{Algorithm: "HS256", Key: func(context.Context) (string, error) { return public, nil }}
				wantError(t, shared.verify(t.Context(), files), "its algorithm is "+algorithm+", and --policy-key-algorithm is HS256")
				files["c.yaml"] = []byte("{apiVersion: example.com/v1, kind: Changed}")
				wantError(t, verify(public), "c.yaml: digest mismatch")
				delete(files, "c.yaml")
				wantError(t, verify(public), "signed files are missing")
			})
		}
	}
}
