package infra

import (
	"encoding/base64"
	"maps"
	"strings"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/admission/webhook/certificate"
	"postern.dev/postern/internal/kube/apply"
)

type dict = map[string]any

// helmFiles is a template's .Files.
type helmFiles Files

func (f helmFiles) Get(name string) string { return string(f[name]) }

// helmFunctions gives Sprig's functions, and those that Helm adds and the templates use.
// Helm's own library would bring client-go with it. A test checks that both render the same objects.
func helmFunctions(templates *template.Template, lookup Lookup) template.FuncMap {
	functions := sprig.TxtFuncMap()
	maps.Copy(functions, template.FuncMap{
		"include": func(name string, data any) (string, error) {
			var text strings.Builder
			err := templates.ExecuteTemplate(&text, name, data)
			return text.String(), err
		},
		"lookup": lookup.asHelm,
		"toYaml": func(value any) (string, error) { return asText(yaml.Marshal(value)) },
		"fromYaml": func(text string) (parsed dict, err error) {
			err = yaml.Unmarshal([]byte(text), &parsed)
			return parsed, err
		},

		// Sprig's makes an RSA key, unlike the authorities that later replace this one.
		"genCA": generateAuthority,
		// Sprig's returns its error as the text, which would then be installed as a secret.
		"b64dec": func(text string) (string, error) { return asText(base64.StdEncoding.DecodeString(text)) },
	})
	return functions
}

// A lookupError is no fault of a template's, so it is reported without the template's position.
type lookupError struct{ cause error }

func (e lookupError) Error() string { return e.cause.Error() }

func (l Lookup) asHelm(apiVersion, kind, namespace, name string) (dict, error) {
	found, err := l(apply.Ref{Type: apply.Type{APIVersion: apiVersion, Kind: kind}, Namespace: namespace, Name: name})
	switch {
	case err != nil:
		return nil, lookupError{err}
	case found == nil:
		return dict{}, nil
	}
	return found.Object, nil
}

func generateAuthority(name string, days int) (dict, error) {
	authority, err := certificate.NewAuthority(name, time.Now(), time.Duration(days)*24*time.Hour)
	if err != nil {
		return nil, err
	}
	return dict{"Cert": string(authority.CertPEM), "Key": string(authority.KeyPEM)}, nil
}

func asText(data []byte, err error) (string, error) { return string(data), err }
