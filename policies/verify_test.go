package policies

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
	"testing"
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

func TestEveryKindOfKeySignsAndVerifies(t *testing.T) {
	t.Parallel()
	onCurve := func(curve elliptic.Curve) func() (crypto.Signer, error) {
		return func() (crypto.Signer, error) { return ecdsa.GenerateKey(curve, rand.Reader) }
	}
	for _, c := range []struct {
		algorithms []string
		generate   func() (crypto.Signer, error)
	}{
		{[]string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512"}, func() (crypto.Signer, error) { return rsa.GenerateKey(rand.Reader, 2048) }},
		{[]string{"ES256"}, onCurve(elliptic.P256())},
		{[]string{"ES384"}, onCurve(elliptic.P384())},
		{[]string{"ES512"}, onCurve(elliptic.P521())},
		{[]string{"EdDSA"}, func() (crypto.Signer, error) { _, key, err := ed25519.GenerateKey(nil); return key, err }},
	} {
		private, public := pemPair(t, c.generate)
		_, another := pemPair(t, c.generate)
		for _, algorithm := range c.algorithms {
			t.Run(algorithm, func(t *testing.T) {
				source := asFiles(map[string]string{"t.yaml": echoTemplate("{}", says("1")), "c.yaml": echoConstraint("{}")})
				built, err := Build(".", source, BuildOptions{Signing: &Signing{Key: private, Algorithm: algorithm, KeyID: "ours"}})
				if err != nil {
					t.Fatal(err)
				}
				files, err := ReadArchive(built.Archive)
				if err != nil {
					t.Fatal(err)
				}
				verify := func(key string) error {
					return Verification{Algorithm: algorithm, Key: func(context.Context) (string, error) { return key, nil }}.verify(t.Context(), files)
				}
				if err := verify(public); err != nil {
					t.Fatal(err)
				}
				wantError(t, verify(another), "signature is not valid")
				shared := Verification{Algorithm: "HS256", Key: func(context.Context) (string, error) { return public, nil }}
				wantError(t, shared.verify(t.Context(), files), "its algorithm is "+algorithm+", and --policy-key-algorithm is HS256")
				files["c.yaml"] = []byte(echoConstraint("{enforcementAction: dryrun}"))
				wantError(t, verify(public), "c.yaml: digest mismatch")
				delete(files, "c.yaml")
				wantError(t, verify(public), "signed files are missing")
			})
		}
	}
}
