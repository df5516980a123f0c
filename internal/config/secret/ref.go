// Package secret turns references into secret values, so that configuration
// never holds one. Start at [Ref], then [Resolver.Value].
package secret

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
)

// A Ref says where a secret is. At most one field is set.
type Ref struct {
	Env  string `json:"env,omitempty" doc:"The environment variable that holds the secret"`
	File string `json:"file,omitempty" doc:"The file that holds the secret"`
	// SecretsManager is a secret's name or ARN, then perhaps "#" and a key of the JSON object that it holds.
	SecretsManager string `json:"secretsManager,omitempty" doc:"An AWS Secrets Manager name or ARN, with #key for one key of a JSON secret"`
	Cluster        string `json:"cluster,omitempty" doc:"A key of a Secret in the default cluster, as NAMESPACE/NAME#key"`
}

// Neither error quotes the input: it is probably the secret itself.
var (
	errNotAReference = errors.New("a secret must be a reference: {env: NAME}, {file: PATH} or {secretsManager: ID}")
	errNotAFlagValue = errors.New("a secret must be a reference: env:NAME, file:PATH or secretsManager:ID")
)

// ParseRef reads the form that String writes.
func ParseRef(text string) (Ref, error) {
	switch source, location, _ := strings.Cut(text, ":"); {
	case location == "":
	case source == "env":
		return Ref{Env: location}, nil
	case source == "file":
		return Ref{File: location}, nil
	case source == "secretsManager":
		return Ref{SecretsManager: location}, nil
	case source == "cluster":
		return Ref{Cluster: location}, nil
	}
	return Ref{}, errNotAFlagValue
}

// IsZero reports whether no secret is configured.
func (r Ref) IsZero() bool { return r == Ref{} }

// String gives the reference, never the secret.
func (r Ref) String() string {
	switch {
	case r.Env != "":
		return "env:" + r.Env
	case r.File != "":
		return "file:" + r.File
	case r.SecretsManager != "":
		return "secretsManager:" + r.SecretsManager
	case r.Cluster != "":
		return "cluster:" + r.Cluster
	}
	return ""
}

// UnmarshalJSON refuses a literal secret, and a reference to two places.
func (r *Ref) UnmarshalJSON(data []byte) error {
	type fields Ref
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	var read fields
	if decoder.Decode(&read) != nil {
		return errNotAReference
	}
	if first, _ := ParseRef(Ref(read).String()); first != Ref(read) {
		return errNotAReference
	}
	*r = Ref(read)
	return nil
}
