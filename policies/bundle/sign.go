package bundle

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/golang-jwt/jwt/v5"
	"github.com/open-policy-agent/opa/v1/bundle"
	"github.com/open-policy-agent/opa/v1/util"
)

// Signing says how a bundle is signed.
type Signing struct {
	// Key is a PEM private key, or the secret of an HMAC.
	Key       string
	Algorithm string
	KeyID     string
	Scope     string
}

// sign makes the token itself, because OPA's signer covers only Rego and data, and not templates or constraints.
func (s Signing) sign(files Files) ([]byte, error) {
	method := jwt.GetSigningMethod(s.Algorithm)
	if method == nil || method == jwt.SigningMethodNone {
		return nil, fmt.Errorf("%q is not an algorithm, such as RS256, PS256, ES256, EdDSA or HS256", s.Algorithm)
	}
	key, err := s.privateKey(method)
	if err != nil {
		return nil, err
	}
	hashes, err := hashFiles(files)
	if err != nil {
		return nil, err
	}
	claims := jwt.MapClaims{"files": hashes}
	if s.Scope != "" {
		claims["scope"] = s.Scope
	}
	token := jwt.NewWithClaims(method, claims)
	token.Header["kid"] = s.KeyID
	signed, err := token.SignedString(key)
	if errors.Is(err, jwt.ErrInvalidKeyType) || errors.Is(err, jwt.ErrInvalidKey) {
		return nil, fmt.Errorf("the key is not one for %s", s.Algorithm)
	} else if err != nil {
		return nil, err
	}
	return json.Marshal(bundle.SignaturesConfig{Signatures: []string{signed}})
}

func (s Signing) privateKey(method jwt.SigningMethod) (any, error) {
	_, symmetric := method.(*jwt.SigningMethodHMAC)
	start := strings.Index(s.Key, "-----BEGIN")
	switch {
	case symmetric && start >= 0:
		return nil, fmt.Errorf("%s takes a shared secret, not a PEM key", s.Algorithm)
	case symmetric:
		return []byte(s.Key), nil
	case start < 0:
		return nil, fmt.Errorf("%s takes a PEM private key", s.Algorithm)
	}
	// openssl ecparam writes a block of parameters before the key.
	start = max(start, strings.Index(s.Key, "-----BEGIN EC PRIVATE KEY"))
	return bundle.NewSigningConfig(s.Key[start:], s.Algorithm, "").GetPrivateKey()
}

func hashFiles(files Files) ([]bundle.FileInfo, error) {
	hasher, err := bundle.NewSignatureHasher(bundle.SHA256)
	if err != nil {
		return nil, err
	}
	var hashes []bundle.FileInfo
	for _, name := range files.paths() {
		var content any = files[name]
		if bundle.IsStructuredDoc(name) {
			content = nil
			if err := util.Unmarshal(files[name], &content); err != nil {
				return nil, err
			}
		}
		hash, err := hasher.HashFile(content)
		if err != nil {
			return nil, err
		}
		hashes = append(hashes, bundle.NewFile(name, hex.EncodeToString(hash), bundle.SHA256.String()))
	}
	return hashes, nil
}
