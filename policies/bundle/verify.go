package bundle

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/golang-jwt/jwt/v5"
	"github.com/open-policy-agent/opa/v1/bundle"
)

// Verification says how bundles' signatures are checked. Built-in sets are never signed.
type Verification struct {
	// Key gives a PEM public key, or the secret of an HMAC. With one, every source must be signed.
	Key func(context.Context) (string, error)
	// Algorithm defaults to RS256.
	Algorithm string
	// Scope must equal the signature's.
	Scope string
	// Skip accepts a signed bundle when there is no key.
	Skip bool
}

func (v Verification) verify(ctx context.Context, files Files) error {
	signatures, signed := files[signaturesFile]
	switch {
	case v.Key == nil && signed && !v.Skip:
		return errors.New("the bundle is signed, but there is no key to verify it: set --policy-key, or --policy-skip-verify")
	case v.Key == nil:
		return nil
	case !signed:
		return errors.New("the bundle has no signature, and a key is configured")
	}
	key, err := v.Key(ctx)
	if err != nil {
		return fmt.Errorf("read the verification key: %w", err)
	}
	if err := v.check(files, signatures, key); err != nil {
		return fmt.Errorf("the bundle's signature is not valid: %w", err)
	}
	return nil
}

func (v Verification) check(files Files, signatures []byte, key string) error {
	var config bundle.SignaturesConfig
	if err := json.Unmarshal(signatures, &config); err != nil {
		return err
	}
	const keyID = "default"
	algorithm := cmp.Or(v.Algorithm, "RS256")
	keys := map[string]*bundle.KeyConfig{keyID: {Key: key, Algorithm: algorithm}}
	expected, err := bundle.VerifyBundleSignature(config, bundle.NewVerificationConfig(keys, keyID, v.Scope, nil))
	if err != nil {
		return cmp.Or(otherAlgorithm(config, algorithm), err)
	}
	for _, name := range files.paths() {
		if name == signaturesFile {
			continue
		}
		// Each call takes its file off the list.
		if err := bundle.VerifyBundleFile(name, *bytes.NewBuffer(files[name]), expected); err != nil {
			return err
		}
	}
	if len(expected) > 0 {
		return fmt.Errorf("signed files are missing: %q", slices.Sorted(maps.Keys(expected)))
	}
	return nil
}

// otherAlgorithm explains the likeliest reason for a failure. A signature never chooses how it is checked.
func otherAlgorithm(config bundle.SignaturesConfig, expected string) error {
	for _, signature := range config.Signatures {
		if token, _, err := jwt.NewParser().ParseUnverified(signature, jwt.MapClaims{}); err == nil && token.Method.Alg() != expected {
			return fmt.Errorf("its algorithm is %s, and --policy-key-algorithm is %s", token.Method.Alg(), expected)
		}
	}
	return nil
}
